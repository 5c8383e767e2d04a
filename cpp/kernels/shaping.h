// Rewards with a penalty taken off. Without a reference, the policy is its own and the KL is 0.
#pragma once

#include "kernels/kl.h"

namespace rk {
namespace {

template <class Number>
Number shaped_reward(Number reward, double beta, Number kl) {
  // At beta = 0 even an infinite KL has no say. A float32 loop can skip the test, because its
  // overflow is run again in float64.
  if (!std::is_same_v<Number, Wide<float>> && beta == 0) return reward;
  return reward - beta * kl;
}

// Exact if all the rewards are equal.
inline double mean_reward(Responses rewards, Index count) {
  if (count == 0) return 0;
  double deviations = 0;
  for (Index row = 0; row < count; ++row) deviations += rewards[row] - rewards[0];
  return rewards[0] + deviations / static_cast<double>(count);
}

// `advantages` are the shaped rewards less the mean reward.
template <class T>
void shape_rewards(const Rows& rows, Responses rewards, Tokens log_probs,
                   OptionalTokens ref_log_probs, double beta, Estimator estimator,
                   IfWanted<ResponseOutput> advantages, ResponseOutput shaped, ResponseOutput kl) {
  const Scratch<double> wide_kl(rows.count);
  sequence_kl<T>(rows, log_probs, or_else(ref_log_probs, log_probs), estimator,
                 {float64_output(wide_kl.data())});
  const double mean = advantages.data ? mean_reward(rewards, rows.count) : 0;
  for (Index row = 0; row < rows.count; ++row) {
    kl.set(row, wide_kl[row]);
    shaped.set(row, shaped_reward(rewards[row], beta, wide_kl[row]));
    if (advantages.data)
      advantages.set(row, shaped_reward(rewards[row] - mean, beta, wide_kl[row]));
  }
}

// Calls body(operand) with each token's reward. A response's own goes on its last valid token.
template <class Body>
void with_token_rewards(TokensOrResponses rewards, Body body) {
  rewards.per_response ? body(on_last_token(rewards)) : body(wide(Tokens{rewards}));
}

// The formula of a token's shaped reward and its KL, with the KL passed through `limit`.
template <class TokenKl, class Limit>
auto shaping_formula(TokenKl token_kl, double beta, Limit limit) {
  return [=](auto reward, auto log_prob, auto ref) {
    const auto kl = limit(widen(token_kl(log_prob, ref)));
    return std::tuple{shaped_reward(reward, beta, kl), kl};
  };
}

template <class T>
void token_rewards(const Rows& rows, TokensOrResponses rewards, Tokens log_probs,
                   OptionalTokens ref_log_probs, double beta, Estimator estimator, double max_kl,
                   TokenOutput shaped, ResponseOutput kl) {
  const auto limit = [=](Wide<T> estimate) { return min(max_kl, estimate); };
  const auto steps = [=](auto step, auto outs, auto& reward, auto& log_prob, auto& ref) {
    with_token_kl(estimator, log_prob, ref, [&](auto token_kl, auto... pair) {
      step(outs, shaping_formula(token_kl, beta, limit), reward, pair...);
    });
  };
  with_token_rewards(rewards, [&](auto reward) {
    map_tokens_in_steps<T>(rows, std::tuple{shaped, row_sums(kl)}, steps, reward, log_probs,
                           or_else(ref_log_probs, log_probs));
  });
}

// DAPO's soft penalty: 0 up to limit - buffer tokens, then falling to -1 at the limit.
template <class T>
void overlong_penalty(const Rows& rows, Input<kPerResponse | kNonNegative> lengths, double limit,
                      double buffer, ResponseOutput penalties) {
  for (Index row = 0; row < rows.count; ++row) {
    const double room = limit - buffer - lengths[row];
    penalties.set(row, room >= 0 ? 0 : room <= -buffer ? -1 : room / buffer);
  }
}

}  // namespace
}  // namespace rk
