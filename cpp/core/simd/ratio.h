// The ratio of two probabilities, from its logarithm.
#pragma once

#include "core/simd/exp.h"

namespace rk {
namespace {

// Every log-ratio that goes into an exp is capped here, with no gradient past the cap.
constexpr double kMaxLogRatio = 20;

// e^x for a capped log-ratio x. The compiler drops the fields that a formula does not use.
template <class V>
struct Ratio {
  V value;
  V minus_one;  // e^x - 1
  V remainder;  // e^x - 1 - x
  Mask<V> under_cap;

  RK_INLINE V slope() const { return where(under_cap, value); }
};

template <class V>
RK_INLINE Ratio<V> ratio_of(V log_ratio) {
  const V cap = splat<V>(kMaxLogRatio);
  const Exp<V> e(min(cap, log_ratio));
  return {e.value(), e.minus_one(), e.remainder(), log_ratio <= cap};
}

}  // namespace
}  // namespace rk
