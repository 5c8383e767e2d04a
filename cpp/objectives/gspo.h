// GSPO (Zheng et al., 2025): PPO's clip on the geometric mean of a response's ratios.
#pragma once

#include "objectives/ppo_clip.h"

namespace rk {

struct Gspo {
  static constexpr const char* kName = "GSPO";
  double low, high;

  template <class Visit>
  void fields(Visit visit) {
    visit("low", low), visit("high", high);
  }

  // Summed in float64, because the clip is narrow.
  template <class V>
  auto row_term(Token<V> token) const {
    return widen(token.log_ratio());
  }

  template <class V>
  Surrogate<V> operator()(Token<V> token, V mean_log_ratio) const {
    const Ratio<V> ratio = ratio_of(mean_log_ratio);
    token.ratio = ratio.value;
    token.ratio_slope = ratio.slope();
    return PpoClip{low, high}(token);
  }
};

}  // namespace rk
