// How far a sampler's probabilities are from the trainer's. d is the log-ratio, and w = e^d.
#pragma once

#include "core/loop/loop.h"
#include "core/simd/exp.h"
#include "core/targets/correlation.h"

namespace rk {

struct Mismatch {
  double kl, k3, chi2_token, chi2_sequence, effective_sample_size, max_abs_log_ratio;
  double mean_prob_gap, max_prob_gap, correlation;

  template <class Visit>
  void fields(Visit visit) {
    visit("kl", kl), visit("k3", k3), visit("chi2_token", chi2_token);
    visit("chi2_sequence", chi2_sequence), visit("effective_sample_size", effective_sample_size);
    visit("max_abs_log_ratio", max_abs_log_ratio), visit("mean_prob_gap", mean_prob_gap);
    visit("max_prob_gap", max_prob_gap), visit("correlation", correlation);
  }
};

namespace {

// w^2 - 1, without the cancellation near w = 1.
template <class V>
V chi2_term(Ratio<V> w) {
  return w.minus_one * (w.minus_one + 2);
}

template <class T>
void mismatch(const Rows& rows, Tokens log_probs, Tokens rollout_log_probs, Mismatch& result) {
  using V = Vec<T>;
  const auto of_ratio = [](V log_prob, V rollout) {
    const V d = log_prob - rollout;
    const Ratio<V> w = ratio_of(d);
    const V k3 = w.under_cap ? w.remainder : w.minus_one - d;
    return std::tuple{widen(d), k3, chi2_term(w), abs(d), w.value, w.minus_one};
  };
  // float32 saves an exp by taking p = q * w. Where that is not good enough, with a capped w or a
  // p that hardly varies, the call is run again in float64.
  constexpr bool kByRatio = std::is_same_v<T, float>;
  const auto probability = [](V log_prob) { return ratio_of(log_prob).value; };
  const auto of_probabilities = [=](V log_prob, V q, V w, V w_minus_one) {
    const V p = kByRatio ? q * w : probability(log_prob);
    // p - q would lose the digits of a small gap.
    const V near = q * w_minus_one, gap = abs(kByRatio ? near : w < 2 ? near : p - q);
    return std::tuple{w, w * w, gap, gap, Pair<V>{p, q}};
  };
  const auto steps = [=](auto step, auto outs, auto& log_prob, auto& rollout) {
    auto& [d, k3, chi2, weight, square, largest_d, gap, largest_gap, pairs] = outs;
    Local<T> w, w_minus_one, q;
    step(std::tie(d, k3, chi2, largest_d, w, w_minus_one), of_ratio, log_prob, rollout);
    step(std::tie(q), probability, again(rollout));
    step(std::tie(weight, square, gap, largest_gap, pairs), of_probabilities, again(log_prob), q, w,
         w_minus_one);
  };

  struct Response {
    double log_ratio, chi2;
    Index tokens;
  };
  const Scratch<Response> responses(rows.count);
  const auto note_response = [responses = responses.data()](Index row, double sum, Index tokens) {
    responses[row] = {sum, chi2_term(ratio_of(splat<F64>(sum)))[0], tokens};
  };
  double mean_weight, mean_square;
  const std::tuple targets{row_sums(note_response),
                           batch_mean(result.k3),
                           batch_mean(result.chi2_token),
                           batch_mean(mean_weight),
                           batch_mean(mean_square),
                           batch_max(result.max_abs_log_ratio),
                           batch_mean(result.mean_prob_gap),
                           batch_max(result.max_prob_gap),
                           batch_correlation(result.correlation)};
  map_tokens_in_steps<T>(rows, targets, steps, log_probs, rollout_log_probs);

  double minus_d = 0, chi2 = 0, tokens = 0, non_empty = 0;
  for (Index row = 0; row < rows.count; ++row) {
    minus_d -= responses[row].log_ratio;
    chi2 += responses[row].chi2;
    tokens += static_cast<double>(responses[row].tokens);
    non_empty += responses[row].tokens > 0;
  }
  if (tokens == 0) return result.fields([](const char*, double& x) { x = __builtin_nan(""); });
  result.kl = minus_d / tokens;
  result.chi2_sequence = chi2 / non_empty;
  const double share = mean_weight * mean_weight / mean_square;
  result.effective_sample_size = share > 1 ? 1 : share;
  const bool underflowed = mean_square < 1e-30;
  if (underflowed || result.max_abs_log_ratio > kMaxLogRatio) rows.report(kOverflow);
}

}  // namespace
}  // namespace rk
