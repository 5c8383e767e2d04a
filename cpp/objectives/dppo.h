// DPPO (arXiv:2602.04879): REINFORCE with a truncated ratio as its weight, on the tokens whose
// probability has not already moved too far in the advantage's direction.
#pragma once

#include "objectives/objective.h"

namespace rk {

struct Dppo {
  static constexpr const char* kName = "DPPO";
  double low, high, cap;

  template <class Visit>
  void fields(Visit visit) {
    visit("low", low), visit("high", high), visit("cap", cap);
  }

  template <class V>
  Surrogate<V> operator()(Token<V> token) const {
    // p - p_old = (p / ratio) * (ratio - 1), which holds to 2e-9 where the ratio is capped too.
    const V p_over_ratio =
        ratio_of(max(token.old_log_prob, token.log_prob - splat<V>(kMaxLogRatio))).value;
    const Mask<V> good = token.advantage > 0;
    const V direction = good ? splat<V>(1) : splat<V>(-1);
    const V moved = p_over_ratio * (direction * token.ratio - direction);
    const Mask<V> trusted = moved <= (good ? splat<V>(high) : splat<V>(low));
    const V weight = where(trusted, min(splat<V>(cap), token.ratio));
    // The slope differs from the ratio only past the cap.
    return {weight * token.log_prob, weight, min(weight, token.ratio_slope) != token.ratio};
  }
};

}  // namespace rk
