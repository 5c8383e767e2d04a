// CISPO (MiniMax, 2025): REINFORCE, weighted by a clipped ratio that carries no gradient.
#pragma once

#include "objectives/objective.h"

namespace rk {

struct Cispo {
  static constexpr const char* kName = "CISPO";
  double low, high;

  template <class Visit>
  void fields(Visit visit) {
    visit("low", low), visit("high", high);
  }

  template <class V>
  Surrogate<V> operator()(Token<V> token) const {
    const V weight = clamp(token.ratio, splat<V>(1 - low), splat<V>(1 + high));
    const Mask<V> clipped = weight != token.ratio_slope;  // also past the cap, where that is 0
    return {weight * token.log_prob, weight, clipped};
  }
};

}  // namespace rk
