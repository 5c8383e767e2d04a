// The clipped policy objectives and the KL penalty, with their gradients.
#pragma once

#include "kernels/estimators.h"
#include "kernels/reduction.h"

namespace rk {
namespace {

template <class V>
struct Token {
  V log_prob, log_ratio, advantage;
};

// Loss and gradient are per unit of -advantage.
template <class V>
struct Surrogate {
  V loss, grad;
  Mask<V> clipped;
};

template <class V>
RK_INLINE Surrogate<V> ppo_clip(const Objective& objective, V log_ratio, V advantage) {
  const V ratio = exp(capped(log_ratio));
  // The pessimistic choice clips a good token's ratio from above and a bad one's from below.
  const V used = advantage < 0 ? clamp(ratio, splat<V>(1 - objective.low), splat<V>(objective.dual))
                               : min(splat<V>(1 + objective.high), ratio);
  const Mask<V> clipped = used != ratio;
  return {used, where(~clipped & under_cap(log_ratio), ratio), clipped};
}

template <class V>
RK_INLINE Surrogate<V> cispo(const Objective& objective, Token<V> token) {
  const V ratio = exp(capped(token.log_ratio));
  const V used = clamp(ratio, splat<V>(1 - objective.low), splat<V>(1 + objective.high));
  return {used * token.log_prob, used, used != ratio};
}

template <class V>
RK_INLINE Surrogate<V> sapo(const Objective& objective, Token<V> token) {
  const Exp<V> ratio(capped(token.log_ratio));
  const auto good = token.advantage > 0;
  const V tau = good ? splat<V>(objective.tau_pos) : splat<V>(objective.tau_neg);
  const V height = good ? splat<V>(4 / objective.tau_pos) : splat<V>(4 / objective.tau_neg);
  const V z = tau * ratio.minus_one();
  // Through e^-|z|, the sigmoid neither overflows nor loses its tails.
  const V e = exp(-abs(z));
  const V larger = 1 / (1 + e), smaller = e * larger;
  return {height * (z < 0 ? smaller : larger),
          where(under_cap(token.log_ratio), 4 * larger * smaller * ratio.value()), Mask<V>{}};
}

// Calls body(surrogate) with the chosen rule, so that the choice is made outside the vector loop.
template <class V, class Body>
RK_INLINE void with_objective(const PolicyInputs& in, Index row, Body body) {
  const Objective objective = in.objective;
  switch (objective.kind) {
    case ObjectiveKind::kPpoClip:
      return body([&](Token<V> t)
                      RK_LAMBDA { return ppo_clip(objective, t.log_ratio, t.advantage); });
    case ObjectiveKind::kGspo: {
      const V mean = splat<V>(at_row(in.mean_log_ratio, row));
      return body([&](Token<V> t) RK_LAMBDA { return ppo_clip(objective, mean, t.advantage); });
    }
    case ObjectiveKind::kCispo:
      return body([&](Token<V> t) RK_LAMBDA { return cispo(objective, t); });
    case ObjectiveKind::kSapo:
      return body([&](Token<V> t) RK_LAMBDA { return sapo(objective, t); });
  }
}

template <class T>
LossTotals policy_loss(const Rows& rows, const PolicyInputs& in, Reduction reduction, Output out) {
  using V = Vec<T>;
  return sum_tiles<T>(rows, [&](Tile<T>& tile) RK_LAMBDA {
    const T *log_probs = tile.read(in.log_probs), *old = tile.read(in.old_log_probs);
    const T* advantages = tile.read(in.advantages);
    const T* weights = in.weights.data ? tile.read(in.weights) : nullptr;
    T* grad = tile.write(out);
    const double share = token_share(reduction, tile.row);

    V gain{}, clipped{}, approx_kl{};
    const V minus_share = splat<V>(-share);
    with_objective<V>(in, tile.row, [&](auto surrogate_of) RK_LAMBDA {
      tile.each([&](auto lanes) RK_LAMBDA {
        const V log_prob = lanes.load(log_probs), log_ratio = log_prob - lanes.load(old);
        const V advantage = lanes.load(advantages);
        const Surrogate<V> surrogate = surrogate_of(Token<V>{log_prob, log_ratio, advantage});
        const V weighted = weights ? advantage * lanes.load(weights) : advantage;
        gain += weighted * surrogate.loss;
        lanes.store(grad, weighted * minus_share * surrogate.grad + T{0});
        clipped += where(surrogate.clipped & (advantage != 0), splat<V>(1));
        // The old policy drew the tokens, so it is the one whose log-prob comes first.
        const Estimate<V> drift = K3{}(-log_ratio);
        approx_kl += drift.value;
      });
    });
    LossSum sum{{-share * total(gain), double(tile.size), total(clipped), total(approx_kl), 0}};
    if (!in.ref_log_probs.data) return sum;

    // A second loop over the tile, now in L1, in place of one for every objective and estimator.
    const T* ref = tile.read(in.ref_log_probs);
    const V penalty_share = splat<V>(in.beta * share);
    const bool unbiased = in.unbiased_kl;
    V penalty{}, kl{};
    with_estimator(in.estimator, [&](auto estimate) RK_LAMBDA {
      tile.each([&](auto lanes) RK_LAMBDA {
        const V log_prob = lanes.load_unchecked(log_probs);
        const Estimate<V> k = estimate(log_prob - lanes.load(ref));
        V slope = k.slope;
        kl += k.value;
        if (unbiased) {
          const V log_ratio = log_prob - lanes.load_unchecked(old), ratio = exp(capped(log_ratio));
          penalty += ratio * k.value;
          slope = ratio * (under_cap(log_ratio) ? k.value_plus_slope : k.slope);
        }
        lanes.store(grad, lanes.load_unchecked(grad) + penalty_share * slope);
      });
    });
    sum.kl = total(kl);
    sum.loss += in.beta * share * (unbiased ? total(penalty) : sum.kl);
    return sum;
  });
}

}  // namespace
}  // namespace rk
