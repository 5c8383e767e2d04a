// Log-probabilities, entropy and KL over a whole vocabulary, with their gradients. Below,
// z = (logit - peak) / temperature, so that log p = z - log_sum.
#pragma once

#include "core/loop/fingerprint.h"
#include "core/loop/loop.h"
#include "core/loop/softmax.h"

namespace rk {

// What the backward passes need from the forward ones, for each row of logits.
struct EntropyState {
  Normaliser normaliser;
  double entropy;
};

struct KlState {
  Normaliser policy, reference;
  double kl;
  std::uint64_t fingerprint;
};

// The argument of a KL whose changes autograd would miss, while the other needs a gradient.
enum class Unwatched { kNeither, kLogits, kRefLogits };

namespace {

inline Column column_of(Unwatched which, Column logits, Column ref_logits) {
  if (which == Unwatched::kNeither) return {};
  return which == Unwatched::kLogits ? logits : ref_logits;
}

// Logit is T or Vec<T>.
template <class T, class Logit>
Logit log_softmax(Logit logit, Normaliser normaliser, double temperature) {
  return (logit - T(normaliser.peak)) * T(1 / temperature) - T(normaliser.log_sum);
}

// entropy = log_sum - E[z]
template <class T>
void log_probs_and_entropy(const Rows& rows, Logits logits, TokenIds tokens, double temperature,
                           ResponseOutput log_probs, ResponseOutput entropies,
                           SavedOutput<EntropyState> saved) {
  const auto finish = [=](Index row, double mean, Normaliser normaliser) {
    const double entropy = normaliser.log_sum - mean;
    log_probs.set(row, log_softmax<double>(logit_of(logits, row, tokens), normaliser, temperature));
    entropies.set(row, entropy);
    saved[row] = {normaliser, entropy};
  };
  softmax_means<T>(rows, temperature, finish, [](auto z) { return z; }, logits);
}

// d log_prob / d logit[j] = (1{j = token} - p[j]) / temperature
// d entropy / d logit[j] = -p[j] * (log p[j] + entropy) / temperature
template <class T>
void log_probs_and_entropy_backward(const Rows& rows, Logits logits, TokenIds tokens,
                                    ResponseUpstream from_log_probs, ResponseUpstream from_entropy,
                                    Saved<EntropyState> saved, double temperature,
                                    GradientOf<0> grad) {
  using V = Vec<T>;
  const auto formula = [=](V logit, Mask<V> is_token, EntropyState state, double log_prob_scale,
                           double entropy_scale) {
    const double a = log_prob_scale / temperature, b = entropy_scale / temperature;
    const Exp<V> p(log_softmax<T>(logit, state.normaliser, temperature));
    return where(is_token, splat<V>(a)) -
           p.value() * (p.floored() * T(b) + T(a + b * state.entropy));
  };
  map_tokens<T>(rows, grad, formula, logits, IsToken{tokens}, per_row(saved),
                per_row(from_log_probs), per_row(from_entropy));
}

// kl = E[z - reference's z] + reference's log_sum - log_sum
template <class T>
void exact_kl(const Rows& rows, Logits logits, Logits ref_logits, double temperature,
              Unwatched unwatched, ResponseOutput kls, SavedOutput<KlState> saved) {
  const Column hashed = column_of(unwatched, logits, ref_logits);
  const auto finish = [=, &rows](Index row, double mean, Normaliser policy, Normaliser reference) {
    const double kl = mean + (reference.log_sum - policy.log_sum);
    saved[row] = {policy, reference, kl < 0 ? 0 : kl, fingerprint(rows, hashed, row)};
    kls.set(row, saved[row].kl);
  };
  softmax_means<T>(
      rows, temperature, finish, [](auto z, auto ref_z) { return z - ref_z; }, logits, ref_logits);
}

// d kl / d logit[j] = p[j] * (log p[j] - log q[j] - kl) / temperature
// d kl / d ref_logit[j] = (q[j] - p[j]) / temperature
template <class T>
void exact_kl_backward(const Rows& rows, Logits logits, Logits ref_logits,
                       ResponseUpstream upstream, Saved<KlState> saved, double temperature,
                       Unwatched unwatched, IfWanted<GradientOf<0>> grad,
                       IfWanted<GradientOf<1>> ref_grad) {
  using V = Vec<T>;
  const auto formula = [=](V logit, V ref_logit, KlState state, double kl_scale) {
    const V log_p = log_softmax<T>(logit, state.policy, temperature), p = exp(log_p);
    const V log_q = log_softmax<T>(ref_logit, state.reference, temperature);
    const V scale = splat<V>(kl_scale / temperature);
    const V slope = where((p > 0) & (scale != 0), p * (log_p - log_q - T(state.kl)));
    return std::tuple{scale * slope, scale * (exp(log_q) - p)};
  };
  const Verified<KlState> states{&rows, column_of(unwatched, logits, ref_logits), saved};
  map_tokens<T>(rows, std::tuple{grad, ref_grad}, formula, logits, ref_logits, states,
                per_row(upstream));
}

}  // namespace
}  // namespace rk
