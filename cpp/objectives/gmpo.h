// GMPO (Zhao et al., 2025): the geometric mean of a response's ratios, each clipped in log space.
#pragma once

#include "objectives/objective.h"

namespace rk {

struct Gmpo {
  static constexpr const char* kName = "GMPO";
  double low, high;

  template <class Visit>
  void fields(Visit visit) {
    visit("low", low), visit("high", high);
  }

  // A good token's log-ratio is limited from above, and a bad one's from below.
  template <class V>
  V row_term(Token<V> token) const {
    const V none = splat<V>(__builtin_inf());
    return clamp(token.log_ratio(), token.advantage < 0 ? splat<V>(-low) : -none,
                 token.advantage > 0 ? splat<V>(high) : none);
  }

  template <class V>
  Surrogate<V> operator()(Token<V> token, V mean_log_ratio) const {
    const Ratio<V> ratio = ratio_of(mean_log_ratio);
    const Mask<V> clipped = (row_term(token) != token.log_ratio()) | ~ratio.under_cap;
    return {ratio.value, where(~clipped, ratio.value), clipped};
  }
};

}  // namespace rk
