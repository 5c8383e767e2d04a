// Per-token estimates of KL(policy || reference), from d = log_prob - ref_log_prob.
#pragma once

#include "core/operands/operands.h"
#include "core/simd/exp.h"

namespace rk {

enum class Estimator { kK1, kK2, kK3, kAbs };

namespace {

template <class V>
struct Estimate {
  V value;
  V slope;             // with respect to d
  V value_plus_slope;  // the slope of ratio * value, over the ratio
};

struct K1 {
  template <class V>
  Estimate<V> operator()(V d) const {
    return {d, V{} + 1, d + 1};
  }
};

struct K2 {
  template <class V>
  Estimate<V> operator()(V d) const {
    return {d * d / 2, d, d * d / 2 + d};
  }
};

struct K3 {
  template <class V>
  Estimate<V> operator()(V d) const {
    const Ratio<V> e = ratio_of(-d);
    // Value and slope cancel to d, which adding them would lose to rounding.
    return {e.remainder, where(e.under_cap, -e.minus_one), e.under_cap ? d : e.remainder};
  }
};

struct Abs {
  template <class V>
  Estimate<V> operator()(V d) const {
    const V sign = where(d > 0, splat<V>(1)) - where(d < 0, splat<V>(1));
    return {abs(d), sign, abs(d) + sign};
  }
};

// The formula of one token's KL.
template <class Rule>
auto kl_formula(Rule estimate) {
  return [=](auto log_prob, auto ref) { return estimate(log_prob - ref).value; };
}

// Returns body(estimate), with the chosen estimator as a type.
template <class Body>
RK_INLINE auto with_estimator(Estimator estimator, Body body) {
  if (estimator == Estimator::kK3) return body(K3{});
  if (estimator == Estimator::kK1) return body(K1{});
  if (estimator == Estimator::kK2) return body(K2{});
  return body(Abs{});
}

// Calls body(token_kl, log_probs, ref_log_probs): a formula, and its operands, for a KL that is to
// be summed. The terms of k1 cancel each other, so there even the subtraction is in float64.
template <class Operand, class Body>
void with_token_kl(Estimator estimator, Operand log_probs, Operand ref_log_probs, Body body) {
  with_estimator(estimator, [&](auto estimate) {
    if constexpr (std::is_same_v<decltype(estimate), K1>) {
      body(kl_formula(estimate), wide(log_probs), wide(ref_log_probs));
    } else {
      body(kl_formula(estimate), log_probs, ref_log_probs);
    }
  });
}

}  // namespace
}  // namespace rk
