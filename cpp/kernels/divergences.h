// What the KL and Jensen-Shannon divergences need of two vocabularies' logits, or of a stretch of
// them. p is the softmax of `logits`, q that of `ref_logits`, and m = (1 - mix) * p + mix * q.
#pragma once

#include "core/loop/loop.h"
#include "core/loop/softmax.h"
#include "core/simd/log.h"

namespace rk {

struct Divergence {
  Normaliser p, q;
  double kl, ref_kl;  // KL(p || q) and nothing; or KL(p || m) and KL(q || m)
  double upstream;    // the gradient of the result, over the temperature
};

namespace {

// The term is the difference of the two z, whose mean gives the KL.
template <class T>
void exact_kl_sums(const Rows& rows, Logits logits, Logits ref_logits,
                   PerPosition<SoftmaxSums<2>> state, double temperature) {
  fold_softmax<T>(
      rows, state, temperature, [](auto z, auto ref_z) { return z - ref_z; }, logits, ref_logits);
}

// d kl / d z[j] = p[j] * (log p[j] - log q[j] - kl)
// d kl / d ref_z[j] = q[j] - p[j]
template <class T>
void exact_kl_backward(const Rows& rows, Logits logits, Logits ref_logits,
                       PerPosition<Divergence> state, double temperature,
                       IfWanted<GradientOf<0>> grad, IfWanted<GradientOf<1>> ref_grad) {
  using V = Vec<T>;
  const auto formula = [=](V logit, V ref_logit, Divergence row) {
    const V log_p = log_softmax<T>(logit, row.p, temperature), p = exp(log_p);
    const V log_q = log_softmax<T>(ref_logit, row.q, temperature);
    const V scale = splat<V>(row.upstream);
    const V slope = where((p > 0) & (scale != 0), p * (log_p - log_q - T(row.kl)));
    return std::tuple{scale * slope, scale * (exp(log_q) - p)};
  };
  map_tokens<T>(rows, std::tuple{grad, ref_grad}, formula, logits, ref_logits, per_row(state));
}

// The two probabilities, and the logarithm of each over m. All four are finite.
template <class V>
struct Mixture {
  V p, q, log_p_over_m, log_q_over_m;
};

// Applies formula(mixture, the row's Divergence) to every pair of logits.
//
// It works from the ratio of the smaller probability to the larger. That cannot overflow, and where
// the two nearly agree the logarithms keep their digits, which log p - log m would lose.
template <class T, class Targets, class Formula>
void map_mixture(const Rows& rows, Targets targets, Formula formula, Logits logits,
                 Logits ref_logits, PerPosition<Divergence> state, double temperature, double mix) {
  using V = Vec<T>;
  const auto compare = [=](V logit, V ref_logit, Divergence row) {
    const V floor = splat<V>(-1e4);  // finite, and its exp is 0
    const V log_p = max(floor, log_softmax<T>(logit, row.p, temperature));
    const V log_q = max(floor, log_softmax<T>(ref_logit, row.q, temperature));
    return std::tuple{log_p - log_q, exp(max(log_p, log_q))};
  };
  const auto weigh = [=](V gap, V larger) {
    const Exp<V> ratio(-abs(gap));
    const V share = gap > 0 ? splat<V>(mix) : splat<V>(1 - mix);  // the smaller one's, in m
    const V rest = gap > 0 ? splat<V>(1 - mix) : splat<V>(mix);
    return std::tuple{larger * ratio.value(), rest + share * ratio.value(),
                      share * ratio.minus_one()};
  };
  const auto finish = [=](V gap, V larger, V smaller, V m_over_larger, V less_one, Divergence row) {
    const V log_m = log(m_over_larger, less_one);
    return formula(Mixture<V>{gap > 0 ? larger : smaller, gap > 0 ? smaller : larger,
                              min(gap, V{}) - log_m, -max(gap, V{}) - log_m},
                   row);
  };
  const auto steps = [=](auto step, auto outs, auto& logit, auto& ref_logit, auto& row) RK_LAMBDA {
    Local<T> gap, larger, smaller, m_over_larger, less_one;
    step(std::tie(gap, larger), compare, logit, ref_logit, row);
    step(std::tie(smaller, m_over_larger, less_one), weigh, gap, larger);
    step(outs, finish, gap, larger, smaller, m_over_larger, less_one, row);
  };
  map_tokens_in_steps<T>(rows, targets, steps, logits, ref_logits, per_row(state));
}

// Adds to `kl` and `ref_kl`, once the normalisers are known.
template <class T>
void jsd_sums(const Rows& rows, Logits logits, Logits ref_logits, PerPosition<Divergence> state,
              double temperature, double mix) {
  const auto add_to = [=](double Divergence::* member) {
    return row_sums([=](Index row, double sum, Index valid) {
      if (valid > 0) state[row].*member += sum;
    });
  };
  const auto formula = [](Mixture<Vec<T>> m, Divergence) {
    return std::tuple{m.p * m.log_p_over_m, m.q * m.log_q_over_m};
  };
  map_mixture<T>(rows, std::tuple{add_to(&Divergence::kl), add_to(&Divergence::ref_kl)}, formula,
                 logits, ref_logits, state, temperature, mix);
}

// d jsd / d z[j] = (1 - mix) * p[j] * (log(p[j] / m[j]) - KL(p || m)), and likewise for q.
template <class T>
void jsd_backward(const Rows& rows, Logits logits, Logits ref_logits, PerPosition<Divergence> state,
                  double temperature, double mix, IfWanted<GradientOf<0>> grad,
                  IfWanted<GradientOf<1>> ref_grad) {
  const auto formula = [=](Mixture<Vec<T>> m, Divergence row) {
    return std::tuple{m.p * (m.log_p_over_m - T(row.kl)) * T((1 - mix) * row.upstream),
                      m.q * (m.log_q_over_m - T(row.ref_kl)) * T(mix * row.upstream)};
  };
  map_mixture<T>(rows, std::tuple{grad, ref_grad}, formula, logits, ref_logits, state, temperature,
                 mix);
}

}  // namespace
}  // namespace rk
