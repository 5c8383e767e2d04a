// Discounted returns and generalised advantage estimation.
#pragma once

#include "core/operands/scan.h"
#include "kernels/shaping.h"

namespace rk {

using Lambdas = Input<kPerResponse | kOneNumber | kOnTokens | kFraction>;
using Bootstraps = Input<kPerResponse | kOneNumber | kOnTokens>;

namespace {

template <class T>
void discounted_returns(const Rows& rows, Tokens rewards, Bootstraps bootstrap, double gamma,
                        TokenOutput returns) {
  const auto scan = backward_scan([=](Index row) { return Recurrence{gamma, bootstrap[row]}; });
  const auto formula = [=](Wide<T> reward, auto next) { return reward + gamma * next(reward); };
  map_tokens<T>(rows, returns, formula, wide(rewards), scan);
}

// A gamma or a lam that is known to be 1.
struct One {};

template <class W>
W operator*(One, W x) {
  return x;
}

template <class W>
W blend(W value, W reward, double lam) {
  return (1 - lam) * value + lam * reward;
}

template <class W>
W blend(W, W reward, One) {
  return reward;
}

// GAE as one scan. With h[t] = (1 - lam) * V[t] + lam * G[t], the lambda-return is
// G[t] = r[t] + gamma * h[t + 1], so h decays by gamma * lam. Returns the advantage G - V, and G.
template <class Factor>
auto gae_formula(Factor gamma, Factor lam) {
  return [=](auto reward, auto value, auto next) {
    const auto lambda_return = reward + gamma * next(blend(value, reward, lam));
    return std::tuple{lambda_return - value, lambda_return};
  };
}

// gamma = lam = 1, the usual setting for language models, is a running sum with a loop of its own.
template <class Step, class Outs, class... Readers>
RK_INLINE void gae_step(Step step, Outs outs, double gamma, double lam, Readers&... readers) {
  if (gamma == 1 && lam == 1) return step(outs, gae_formula(One{}, One{}), readers...);
  step(outs, gae_formula(gamma, lam), readers...);
}

inline auto gae_scan(double gamma, Lambdas lam, Bootstraps bootstrap) {
  return backward_scan([=](Index row) { return Recurrence{gamma * lam[row], bootstrap[row]}; });
}

template <class T>
void gae(const Rows& rows, Tokens rewards, Tokens values, Lambdas lams, Bootstraps bootstrap,
         double gamma, TokenOutput advantages, TokenOutput returns) {
  const auto steps = [=](auto step, auto outs, auto& reward, auto& value, auto& lam, auto& next) {
    gae_step(step, outs, gamma, lam(), reward, value, next);
  };
  map_tokens_in_steps<T>(rows, std::tuple{advantages, returns}, steps, wide(rewards), wide(values),
                         per_row(lams), gae_scan(gamma, lams, bootstrap));
}

// token_rewards, then gae, in one pass.
template <class T>
void ppo_advantages(const Rows& rows, TokensOrResponses rewards, Tokens log_probs,
                    OptionalTokens ref_log_probs, Tokens values, Lambdas lams, Bootstraps bootstrap,
                    double beta, Estimator estimator, double gamma, TokenOutput advantages,
                    TokenOutput returns, ResponseOutput kl) {
  const auto steps = [=](auto step, auto outs, auto& reward, auto& log_prob, auto& ref, auto& value,
                         auto& lam, auto& next) {
    auto& [advantage, lambda_return, kl_sum] = outs;
    WideLocal<T> shaped;
    with_token_kl(
        estimator, log_prob, ref, [&, to = std::tie(shaped, kl_sum)](auto token_kl, auto... pair) {
          step(to, shaping_formula(token_kl, beta, [](Wide<T> x) { return x; }), reward, pair...);
        });
    gae_step(step, std::tie(advantage, lambda_return), gamma, lam(), shaped, value, next);
  };
  with_token_rewards(rewards, [&](auto reward) {
    map_tokens_in_steps<T>(rows, std::tuple{advantages, returns, row_sums(kl)}, steps, reward,
                           log_probs, or_else(ref_log_probs, log_probs), wide(values),
                           per_row(lams), gae_scan(gamma, lams, bootstrap));
  });
}

}  // namespace
}  // namespace rk
