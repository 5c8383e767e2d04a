// The clipped policy objectives and the KL penalty, with their gradients.
//
// A tile goes through three short loops (ratios, objective, penalty), the later ones in L1. Each
// keeps its constants in registers, and options add loops in place of multiplying them.
#pragma once

#include "kernels/estimators.h"
#include "kernels/reduction.h"

namespace rk {
namespace {

template <class V>
struct Token {
  V log_prob, advantage;
  V ratio, ratio_slope;  // the slope is the ratio, or 0 past the cap
};

// Loss and gradient are per unit of -advantage.
template <class V>
struct Surrogate {
  V loss, grad;
  Mask<V> clipped;
};

template <class V>
RK_INLINE Surrogate<V> ppo_clip(const Objective& objective, Token<V> token) {
  // The pessimistic choice clips a good token's ratio from above and a bad one's from below.
  const auto bad = token.advantage < 0;
  const V low = where(bad, splat<V>(1 - objective.low));
  const V high = bad ? splat<V>(objective.dual) : splat<V>(1 + objective.high);
  const V used = clamp(token.ratio, low, high);
  const Mask<V> clipped = used != token.ratio;
  return {used, where(~clipped, token.ratio_slope), clipped};
}

template <class V>
RK_INLINE Surrogate<V> cispo(const Objective& objective, Token<V> token) {
  const V used = clamp(token.ratio, splat<V>(1 - objective.low), splat<V>(1 + objective.high));
  return {used * token.log_prob, used, used != token.ratio};
}

template <class V>
RK_INLINE Surrogate<V> sapo(const Objective& objective, Token<V> token) {
  const auto good = token.advantage > 0;
  const V tau = good ? splat<V>(objective.tau_pos) : splat<V>(objective.tau_neg);
  const V height = good ? splat<V>(4 / objective.tau_pos) : splat<V>(4 / objective.tau_neg);
  const V z = tau * (token.ratio - 1);
  // Through e^-|z|, the sigmoid neither overflows nor loses its tails.
  const V e = exp(-abs(z));
  const V larger = 1 / (1 + e), smaller = e * larger;
  return {height * (z < 0 ? smaller : larger), 4 * larger * smaller * token.ratio_slope, Mask<V>{}};
}

// Calls body(surrogate) with the chosen rule, so that the choice is made outside the vector loop.
template <class V, class Body>
RK_INLINE void with_objective(const PolicyInputs& in, Index row, Body body) {
  const Objective objective = in.objective;
  switch (objective.kind) {
    case ObjectiveKind::kPpoClip:
      return body([&](Token<V> token) RK_LAMBDA { return ppo_clip(objective, token); });
    case ObjectiveKind::kGspo: {
      const Ratio<V> ratio = ratio_of(splat<V>(at_row(in.mean_log_ratio, row)));
      return body([&](Token<V> token) RK_LAMBDA {
        return ppo_clip(objective,
                        Token<V>{token.log_prob, token.advantage, ratio.value, ratio.slope()});
      });
    }
    case ObjectiveKind::kCispo:
      return body([&](Token<V> token) RK_LAMBDA { return cispo(objective, token); });
    case ObjectiveKind::kSapo:
      return body([&](Token<V> token) RK_LAMBDA { return sapo(objective, token); });
  }
}

template <class T>
class PolicyTile {
 public:
  LossSum sum{};

  RK_INLINE PolicyTile(Tile<T>& tile, const PolicyInputs& in, double share, Output grad)
      : tile_(tile),
        in_(in),
        share_(share),
        log_probs_(tile.read(in.log_probs)),
        grad_(tile.write(grad)),
        ratios_(tile.scratch()),
        ratio_slopes_(tile.scratch()) {
    const T* old = tile.read(in.old_log_probs);
    sum.tokens = tile.size;
    sum.approx_kl = tile.sum([&](auto lanes) RK_LAMBDA {
      const Ratio<V> ratio = ratio_of(lanes.difference(log_probs_, old));
      lanes.keep(ratios_, ratio.value);
      lanes.keep(ratio_slopes_, ratio.slope());
      return ratio.remainder;  // k3, for tokens that the old policy drew
    });
  }

  RK_INLINE void add_objective() {
    if (in_.advantages.per_response && !in_.weights.data) {
      // The usual case, in which the compiler takes all that follows from the advantage out of the
      // loop.
      const V advantage = splat<V>(at_row(in_.advantages, tile_.row));
      tile_.check(advantage);
      add_objective([&](auto lanes) RK_LAMBDA { return lanes.fill(advantage, 0); },
                    [](auto, V x) RK_LAMBDA { return x; });
      return;
    }
    const T* advantages = tile_.read(in_.advantages);
    const T* weights = in_.weights.data ? tile_.read(in_.weights) : nullptr;
    add_objective([&](auto lanes) RK_LAMBDA { return lanes.load(advantages); },
                  [&](auto lanes, V x) RK_LAMBDA { return weights ? x * lanes.load(weights) : x; });
  }

  RK_INLINE void add_penalty() {
    const T* ref = tile_.read(in_.ref_log_probs);
    const V share = splat<V>(in_.beta * share_);
    const bool unbiased = in_.unbiased_kl;
    V penalty{};
    sum.kl = with_estimator(in_.estimator, [&](auto estimate) RK_LAMBDA {
      return tile_.sum([&](auto lanes) RK_LAMBDA {
        const Estimate<V> kl = estimate(lanes.difference(log_probs_, ref));
        V slope = kl.slope;
        if (unbiased) {
          const V ratio = lanes.reload(ratios_);
          penalty += ratio * kl.value;
          slope = ratio * (lanes.reload(ratio_slopes_) != 0 ? kl.value_plus_slope : kl.slope);
        }
        lanes.store(grad_, lanes.reload(grad_) + share * slope);
        return kl.value;
      });
    });
    sum.loss += in_.beta * share_ * (unbiased ? total(penalty) : sum.kl);
  }

 private:
  using V = Vec<T>;

  template <class Advantage, class Weigh>
  RK_INLINE void add_objective(Advantage advantage_of, Weigh weigh) {
    const V minus_share = splat<V>(-share_);
    V gain{}, clipped{};
    with_objective<V>(in_, tile_.row, [&](auto surrogate_of) RK_LAMBDA {
      tile_.each([&](auto lanes) RK_LAMBDA {
        const V advantage = advantage_of(lanes), weighted = weigh(lanes, advantage);
        const Surrogate<V> surrogate =
            surrogate_of(Token<V>{lanes.reload(log_probs_), advantage, lanes.reload(ratios_),
                                  lanes.reload(ratio_slopes_)});
        gain += weighted * surrogate.loss;
        clipped += where(surrogate.clipped, where(advantage != 0, splat<V>(1)));
        lanes.store(grad_, weighted * minus_share * surrogate.grad + T{0});  // no -0
      });
    });
    sum.loss = -share_ * total(gain);
    sum.clipped = total(clipped);
  }

  Tile<T>& tile_;
  const PolicyInputs& in_;
  const double share_;
  const T* const log_probs_;
  T *const grad_, *const ratios_, *const ratio_slopes_;
};

template <class T>
LossTotals policy_loss(const Rows& rows, const PolicyInputs& in, Reduction reduction, Output grad) {
  return sum_tiles<T>(rows, [&](Tile<T>& tile) RK_LAMBDA {
    PolicyTile<T> policy(tile, in, token_share(reduction, tile.row), grad);
    policy.add_objective();
    if (in.ref_log_probs.data) policy.add_penalty();
    return policy.sum;
  });
}

}  // namespace
}  // namespace rk
