// The weights that correct for a sampler that differs from the policy.
#pragma once

#include "core/loop.h"
#include "core/ratio.h"

namespace rk {

// A weight outside [low, high] becomes 0; the others are truncated at `cap`.
struct WeightLimits {
  double low, high, cap;

  template <class Visit>
  void fields(Visit visit) {
    visit("low", low), visit("high", high), visit("cap", cap);
  }
};

namespace {

template <class V>
V importance_weight(V log_ratio, WeightLimits limits) {
  const V ratio = ratio_of(log_ratio).value;
  const Mask<V> inside = (ratio >= splat<V>(limits.low)) & (ratio <= splat<V>(limits.high));
  return where(inside, min(splat<V>(limits.cap), ratio));
}

template <class T>
void token_weights(const Rows& rows, Tokens log_probs, Tokens rollout_log_probs,
                   WeightLimits limits, TokenOutput weights) {
  const auto formula = [=](auto log_prob, auto rollout) {
    return importance_weight(log_prob - rollout, limits);
  };
  map_tokens<T>(rows, weights, formula, log_probs, rollout_log_probs);
}

template <class T>
void sequence_weights(const Rows& rows, Tokens log_probs, Tokens rollout_log_probs,
                      WeightLimits limits, ResponseOutput weights) {
  const auto weigh = [=](Index row, double log_ratio) {
    weights.set(row, importance_weight(splat<F64>(log_ratio), limits)[0]);
  };
  const auto formula = [](auto log_prob, auto rollout) { return log_prob - rollout; };
  sum_tokens<T>(rows, weigh, formula, wide(log_probs), wide(rollout_log_probs));
}

}  // namespace
}  // namespace rk
