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
    return {weight * token.log_prob, weight, weight != token.ratio};
  }
};

}  // namespace rk
