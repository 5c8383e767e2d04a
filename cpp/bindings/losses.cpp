// Losses with their gradients, and importance weights.
#include <algorithm>

#include "bindings/terms.h"
#include "kernels/responses.h"

namespace rk {
namespace {

// A gradient is written in the same pass as its loss, so the counts that scale it come first.
class Counts {
 public:
  Counts(Call& call, bool by_sequence, double denominator, bool lengths_wanted)
      : by_sequence_(by_sequence), denominator_(denominator) {
    if (denominator > 0 && !by_sequence && !lengths_wanted) return;
    lengths.resize(call.rows().count);
    call.run([&](const Kernels& k, const Rows& rows) { k.sequence_lengths(rows, lengths.data()); });
    if (denominator > 0) return;
    Index count = 0;
    for (const Index length : lengths) count += by_sequence ? length > 0 : length;
    denominator_ = static_cast<double>(std::max<Index>(count, 1));
  }

  Reduction reduction() const { return {denominator_, by_sequence_ ? lengths.data() : nullptr}; }

  std::vector<Index> lengths;

 private:
  const bool by_sequence_;
  double denominator_;
};

double per_token(double sum, const LossTotals& totals) {
  return sum / std::max(totals.tokens, 1.0);
}

// A denominator of 0 stands for the batch's own count.
py::tuple policy_loss(py::handle log_probs, py::handle old_log_probs, py::handle advantages,
                      py::handle weights, py::handle ref_log_probs, py::handle mask, int kind,
                      double low, double high, double dual, double tau_pos, double tau_neg,
                      double beta, int estimator, bool unbiased_kl, bool by_sequence,
                      double denominator) {
  Call call;
  PolicyInputs in{};
  in.log_probs = call.tokens("log_probs", log_probs, Gradient::kExpected);
  in.old_log_probs = call.tokens("old_log_probs", old_log_probs);
  in.advantages = call.tokens_or_responses("advantages", advantages);
  if (!weights.is_none()) in.weights = call.tokens_or_responses("weights", weights);
  if (beta > 0) in.ref_log_probs = call.tokens("ref_log_probs", ref_log_probs);
  call.mask(mask);
  in.objective = {static_cast<ObjectiveKind>(kind), low, high, dual, tau_pos, tau_neg};
  in.estimator = static_cast<Estimator>(estimator);
  in.beta = beta;
  in.unbiased_kl = unbiased_kl;

  const bool gspo = in.objective.kind == ObjectiveKind::kGspo;
  const Counts counts(call, by_sequence, denominator, gspo);
  std::vector<double> means;
  if (gspo) {
    means = response_kl(call, {in.log_probs, in.old_log_probs, Estimator::kK1});
    for (std::size_t row = 0; row < means.size(); ++row) {
      means[row] /= static_cast<double>(std::max<Index>(counts.lengths[row], 1));
    }
    in.mean_log_ratio = per_response_column(means);
  }
  const Result grad = call.token_output();
  const LossTotals totals = call.run([&](const Kernels& k, const Rows& rows) {
    return k.policy_loss(rows, in, counts.reduction(), grad);
  });
  py::dict metrics;
  metrics["clip_fraction"] = per_token(totals.clipped, totals);
  metrics["approx_kl"] = per_token(totals.approx_kl, totals);
  if (beta > 0) metrics["kl"] = per_token(totals.kl, totals);
  return py::make_tuple(call.scalar(totals.loss), call.result(grad), metrics);
}

py::tuple value_loss(py::handle values_in, py::handle old_in, py::handle returns_in,
                     py::handle mask, double clip, bool by_sequence, double denominator) {
  Call call;
  const Column values = call.tokens("values", values_in, Gradient::kExpected);
  const Column old_values = old_in.is_none() ? values : call.tokens("old_values", old_in);
  const Column returns = call.tokens("returns", returns_in);
  call.mask(mask);
  const Counts counts(call, by_sequence, denominator, false);
  const Result grad = call.token_output();
  const LossTotals totals = call.run([&](const Kernels& k, const Rows& rows) {
    return k.value_loss(rows, values, old_values, returns, clip, counts.reduction(), grad);
  });
  py::dict metrics;
  metrics["clip_fraction"] = per_token(totals.clipped, totals);
  return py::make_tuple(call.scalar(totals.loss), call.result(grad), metrics);
}

py::tuple pair_loss(py::handle chosen_in, py::handle rejected_in, py::handle margin) {
  Call call;
  const auto& chosen = call.numbers("chosen", chosen_in, Call::Allow::kFinite, Gradient::kExpected);
  const auto& rejected =
      call.numbers("rejected", rejected_in, Call::Allow::kFinite, Gradient::kExpected);
  const Column margins = call.responses_or_number("margin", margin);
  call.mask();
  std::vector<double> grad(chosen.size());
  const PairLoss result = bradley_terry_loss(chosen, rejected, margins, grad.data());
  py::dict metrics;
  metrics["accuracy"] = result.accuracy;
  return py::make_tuple(call.scalar(result.loss), call.result(grad, call.leader().array.shape),
                        metrics);
}

py::object scale_gradient(py::handle grad_in, double upstream) {
  Call call;
  const Column grad = call.values("grad", grad_in);
  call.mask();
  const Result scaled = call.token_output();
  call.run(
      [&](const Kernels& k, const Rows& rows) { k.scale_gradient(rows, grad, upstream, scaled); });
  return call.result(scaled);
}

py::object importance_weights(py::handle log_probs_in, py::handle rollout_in, py::handle mask,
                              bool per_sequence, double low, double high, double cap) {
  Call call;
  const Column log_probs = call.tokens("log_probs", log_probs_in);
  const Column rollout = call.tokens("rollout_log_probs", rollout_in);
  call.mask(mask);
  const Result weights = per_sequence ? call.response_output() : call.token_output();
  call.run([&](const Kernels& k, const Rows& rows) {
    k.importance_weights(rows, log_probs, rollout, per_sequence, {low, high, cap}, weights);
  });
  return call.result(weights);
}

}  // namespace

void bind_losses(py::module_& module) {
  module.def("policy_loss", policy_loss);
  module.def("value_loss", value_loss);
  module.def("bradley_terry_loss", pair_loss);
  module.def("scale_gradient", scale_gradient);
  module.def("importance_weights", importance_weights);
}

}  // namespace rk
