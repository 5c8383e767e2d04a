// Per-token estimates of KL(policy || reference), from d = log_prob - ref_log_prob.
#pragma once

#include "core/exp.h"
#include "core/lanes.h"
#include "kernels/table.h"

namespace rk {
namespace {

// Every log-ratio that goes into an exp is capped here, with no gradient past the cap.
constexpr double kMaxLogRatio = 20;

// e^x for a capped log-ratio x.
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

template <class V>
struct Estimate {
  V value;
  V slope;             // with respect to d
  V value_plus_slope;  // the slope of ratio * value, over the ratio
};

// All are 0 at d = 0, so the lanes past a tile's end add nothing to a sum.
struct K1 {
  template <class V>
  RK_INLINE Estimate<V> operator()(V d) const {
    return {d, splat<V>(1), d + 1};
  }
};

struct K2 {
  template <class V>
  RK_INLINE Estimate<V> operator()(V d) const {
    return {d * d / 2, d, d * d / 2 + d};
  }
};

struct K3 {
  template <class V>
  RK_INLINE Estimate<V> operator()(V d) const {
    const Ratio<V> e = ratio_of(-d);
    // Value and slope cancel to d, which adding them would lose to rounding.
    return {e.remainder, where(e.under_cap, -e.minus_one), e.under_cap ? d : e.remainder};
  }
};

struct Abs {
  template <class V>
  RK_INLINE Estimate<V> operator()(V d) const {
    const V sign = where(d > 0, splat<V>(1)) - where(d < 0, splat<V>(1));
    return {abs(d), sign, abs(d) + sign};
  }
};

// Calls body(estimate) with the chosen rule, so that the choice is made outside the vector loop.
template <class Body>
RK_INLINE auto with_estimator(Estimator estimator, Body body) {
  if (estimator == Estimator::kK1) return body(K1{});
  if (estimator == Estimator::kK2) return body(K2{});
  if (estimator == Estimator::kK3) return body(K3{});
  return body(Abs{});
}

// A token's term in its response's KL. Those of k1 cancel each other, so even the subtraction is
// done in float64.
template <class Rule, class T, bool kFull>
RK_INLINE auto kl_summand(Rule estimate, Lanes<T, kFull> lanes, const T* log_probs, const T* ref) {
  if constexpr (std::is_same_v<Rule, K1>) {
    return lanes.load_wide(log_probs) - lanes.load_wide(ref);
  } else {
    return estimate(lanes.difference(log_probs, ref)).value;
  }
}

}  // namespace
}  // namespace rk
