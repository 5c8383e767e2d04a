// A policy objective plus a KL penalty, with the gradient and the metrics, in one pass.
#pragma once

#include "core/loop/row_mean.h"
#include "kernels/estimators.h"
#include "kernels/reduction.h"
#include "objectives/list.h"

namespace rk {

struct KlPenalty {
  double beta;
  Estimator estimator;
  bool unbiased;  // multiplies the estimate by the ratio to the old policy, gradient included

  template <class Visit>
  void fields(Visit visit) {
    visit("beta", beta), visit("estimator", estimator), visit("unbiased_kl", unbiased);
  }
};

// Means over the valid tokens.
struct PolicyMetrics {
  double clip_fraction, approx_kl, kl;

  template <class Visit>
  void fields(Visit visit) {
    visit("clip_fraction", clip_fraction), visit("approx_kl", approx_kl), visit("kl", kl);
  }
};

namespace {

// Returns the ratio, its slope, and k3 for tokens that the old policy drew.
inline auto ratio_formula() {
  return [](auto log_prob, auto old) {
    const auto ratio = ratio_of(log_prob - old);
    return std::tuple{ratio.value, ratio.slope(), ratio.remainder};
  };
}

// Returns the gradient, the loss, and 1 where a clip changed it.
template <class T, class Rule>
auto objective_formula(Rule objective) {
  using V = Vec<T>;
  return [=](V log_prob, V old, V advantage, V ratio, V ratio_slope, V weight, double share,
             auto... row_mean) {
    const Surrogate<V> surrogate =
        objective(Token<V>{log_prob, old, advantage, ratio, ratio_slope}, row_mean...);
    const V scale = -advantage * weight;
    const V grad = scale * T(share) * surrogate.slope + T{0};  // adding 0 turns -0 into 0
    const V clipped = where(surrogate.clipped, where(advantage != 0, splat<V>(1)));
    return std::tuple{grad, scale * surrogate.value, clipped};
  };
}

// Returns the gradient with the penalty's added to it, the penalty over beta, and the KL.
template <class T, class Rule, class Bool>
auto penalty_formula(Rule estimate, double beta, Bool unbiased) {
  using V = Vec<T>;
  return [=](V grad, V log_prob, V ref, V ratio, V ratio_slope, double share) {
    const Estimate<V> kl = estimate(log_prob - ref);
    V value = kl.value, slope = kl.slope;
    if (unbiased) {
      value *= ratio;
      slope = ratio * (ratio_slope != 0 ? kl.value_plus_slope : kl.slope);
    }
    return std::tuple{grad + T(share * beta) * slope, value, kl.value};
  };
}

template <class Rule, class V, class = void>
constexpr bool kHasRowTerm = false;
template <class Rule, class V>
constexpr bool kHasRowTerm<Rule, V, decltype(void(Rule{}.row_term(Token<V>{})))> = true;

// Returns the loss. `Factors` is Responses or TokensOrResponses.
template <class T, class Rule, class Factors>
double apply_objective(const Rows& rows, Rule objective, Tokens log_probs, Tokens old_log_probs,
                       Factors advantages, Factors weights, OptionalTokens ref_log_probs,
                       KlPenalty penalty, const TokenShares& shares, TokenOutput grads,
                       PolicyMetrics& metrics) {
  using V = Vec<T>;
  const auto steps = [=](auto step, auto outs, auto& log_prob, auto& old, auto& advantage,
                         auto& weight, auto& ref, auto& share, auto&... row_mean) {
    auto& [grad, loss, clipped, approx_kl, penalty_sum, kl] = outs;
    Local<T> ratio, slope;
    step(std::tie(ratio, slope, approx_kl), ratio_formula(), log_prob, old);
    step(std::tie(grad, loss, clipped), objective_formula<T>(objective), again(log_prob),
         again(old), advantage, ratio, slope, weight, share, row_mean...);
    if (penalty.beta == 0) return;
    with_estimator(penalty.estimator, [&, to = std::tie(grad, penalty_sum, kl)](auto estimate) {
      const auto add_penalty = [&](auto unbiased) {
        step(to, penalty_formula<T>(estimate, penalty.beta, unbiased), again(std::get<0>(to)),
             again(log_prob), ref, ratio, slope, share);
      };
      // Plain k3 is the usual penalty, and is a tenth faster in a loop with no branch for the
      // other.
      if constexpr (std::is_same_v<T, float> && std::is_same_v<decltype(estimate), K3>) {
        if (!penalty.unbiased) return add_penalty(std::false_type{});
      }
      add_penalty(penalty.unbiased);
    });
  };

  double objective_loss, penalty_loss;
  const auto run = [&](auto... row_mean) {
    const std::tuple targets{grads,
                             batch_sum(objective_loss, shares.of_row()),
                             batch_mean(metrics.clip_fraction),
                             batch_mean(metrics.approx_kl),
                             batch_sum(penalty_loss, shares.of_row()),
                             batch_mean(metrics.kl)};
    map_tokens_in_steps<T>(rows, targets, steps, log_probs, old_log_probs, advantages, weights,
                           or_else(ref_log_probs, ones()), per_row(shares.of_row()), row_mean...);
  };
  if constexpr (kHasRowTerm<Rule, V>) {
    const auto row_term = [=](V log_prob, V old, V advantage) {
      const auto [ratio, slope, approx_kl] = ratio_formula()(log_prob, old);
      return objective.row_term(Token<V>{log_prob, old, advantage, ratio, slope});
    };
    run(row_mean<T>(row_term, log_probs, old_log_probs, advantages));
  } else {
    run();
  }
  return objective_loss + penalty.beta * penalty_loss;
}

template <class T>
void policy_loss(const Rows& rows, Tokens log_probs, Tokens old_log_probs,
                 TokensOrResponses advantages, OptionalTokensOrResponses optional_weights,
                 OptionalTokens ref_log_probs, Objective objective, KlPenalty penalty,
                 Reduction reduction, ScalarOutput loss, TokenOutput grad, PolicyMetrics& metrics) {
  const TokenShares shares(rows, reduction);
  const TokensOrResponses weights = or_else(optional_weights, ones());
  const auto run = [&](auto rule, auto advantages, auto weights) {
    loss.set(0, apply_objective<T>(rows, rule, log_probs, old_log_probs, advantages, weights,
                                   ref_log_probs, penalty, shares, grad, metrics));
  };
  std::visit(
      [&](auto rule) {
        // The usual case has a loop of its own, in which all that follows from the advantage is
        // computed once a tile and not once a vector.
        if constexpr (std::is_same_v<T, float>) {
          if (advantages.per_response && weights.per_response) {
            return run(rule, Responses{advantages}, Responses{weights});
          }
        }
        run(rule, advantages, weights);
      },
      objective);
}

}  // namespace
}  // namespace rk
