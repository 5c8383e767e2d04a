// KL to the reference, per token and per response, and its gradient.
#pragma once

#include "core/loop/loop.h"
#include "kernels/estimators.h"

namespace rk {
namespace {

template <class T>
void token_kl(const Rows& rows, Tokens log_probs, Tokens ref_log_probs, Estimator estimator,
              TokenOutput kl) {
  with_estimator(estimator, [&](auto estimate) {
    map_tokens<T>(rows, kl, kl_formula(estimate), log_probs, ref_log_probs);
  });
}

template <class T>
void sequence_kl(const Rows& rows, Tokens log_probs, Tokens ref_log_probs, Estimator estimator,
                 ResponseOutput kl) {
  // On lists in float64, k1 equals a Python loop's sum to the last bit.
  if constexpr (std::is_same_v<T, double>) {
    if (estimator == Estimator::kK1 && rows.from_lists) {
      return sum_tokens_in_order<T>(rows, kl, kl_formula(K1{}), log_probs, ref_log_probs);
    }
  }
  with_token_kl(estimator, log_probs, ref_log_probs, [&](auto token_kl, auto... operands) {
    sum_tokens<T>(rows, kl, token_kl, operands...);
  });
}

// `upstream` is per token for token_kl, and per response for sequence_kl.
template <class T>
void kl_backward(const Rows& rows, Tokens log_probs, Tokens ref_log_probs, Upstream upstream,
                 Estimator estimator, IfWanted<TokenOutput> grad, IfWanted<TokenOutput> ref_grad) {
  with_estimator(estimator, [&](auto estimate) {
    const auto formula = [=](auto log_prob, auto ref, auto scale) {
      const auto slope = estimate(log_prob - ref).slope * scale;
      return std::tuple{slope, -slope};
    };
    map_tokens<T>(rows, std::tuple{grad, ref_grad}, formula, log_probs, ref_log_probs, upstream);
  });
}

}  // namespace
}  // namespace rk
