// PPO's clipped ratio (Schulman et al., 2017), with the dual clip of Ye et al. (2020).
#pragma once

#include "objectives/objective.h"

namespace rk {

struct PpoClip {
  static constexpr const char* kName = "PPOClip";
  double low, high, dual = __builtin_inf();

  template <class Visit>
  void fields(Visit visit) {
    visit("low", low), visit("high", high), visit("dual", dual);
  }

  // The pessimistic choice limits a good token's ratio from above, and a bad one's from below.
  template <class V>
  Surrogate<V> operator()(Token<V> token) const {
    const Mask<V> bad = token.advantage < 0;
    const V used = clamp(token.ratio, where(bad, splat<V>(1 - low)),
                         bad ? splat<V>(dual) : splat<V>(1 + high));
    const Mask<V> clipped = used != token.ratio_slope;  // also past the cap, where that is 0
    return {used, where(~clipped, used), clipped};
  }
};

}  // namespace rk
