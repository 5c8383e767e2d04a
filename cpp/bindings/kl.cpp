// KL, reward shaping, and the steps between per-token and per-response data.
#include "bindings/terms.h"
#include "kernels/responses.h"

namespace rk {
namespace {

py::object kl(py::handle log_probs, py::handle ref_log_probs, py::handle mask, int estimator,
              bool per_token) {
  Call call;
  const KlTerm term{call.tokens("log_probs", log_probs, Gradient::kExpected),
                    call.tokens("ref_log_probs", ref_log_probs, Gradient::kExpected),
                    static_cast<Estimator>(estimator)};
  call.mask(mask);
  const Result out = per_token ? call.token_output() : call.response_output();
  call.run([&](const Kernels& k, const Rows& rows) {
    (per_token ? k.token_kl : k.sequence_kl)(rows, term, out);
  });
  return call.result(out);
}

py::tuple kl_backward(py::handle log_probs, py::handle ref_log_probs, py::handle mask,
                      int estimator, py::handle upstream_in, bool wanted, bool ref_wanted) {
  Call call;
  const KlTerm term = read_kl(call, log_probs, ref_log_probs, estimator);
  const Column upstream = call.upstream(upstream_in);
  call.mask(mask);
  const Result grad = wanted ? call.token_output() : Result{};
  const Result ref_grad = ref_wanted ? call.token_output() : Result{};
  call.run([&](const Kernels& k, const Rows& rows) {
    k.kl_backward(rows, term, upstream, grad, ref_grad);
  });
  return py::make_tuple(call.result(grad), call.result(ref_grad));
}

// Returns the shaped rewards less the mean reward, the shaped rewards, and the KL.
py::tuple shape_rewards(py::handle rewards_in, py::handle log_probs, py::handle ref_log_probs,
                        py::handle mask, double beta, int estimator, bool with_advantages) {
  Call call;
  const std::vector<double>& rewards = call.numbers("rewards", rewards_in);
  const KlTerm term = read_kl(call, log_probs, ref_log_probs, estimator);
  call.mask(mask);
  const std::vector<double> kl = response_kl(call, term);
  const auto shaped = [&](double baseline) {
    std::vector<double> values(kl.size());
    for (std::size_t row = 0; row < kl.size(); ++row) {
      values[row] = shaped_reward(rewards[row] - baseline, beta, kl[row]);
    }
    return call.result(values);
  };
  return py::make_tuple(with_advantages ? shaped(mean_of(rewards)) : py::none(), shaped(0),
                        call.result(kl));
}

py::tuple token_rewards(py::handle rewards, py::handle log_probs, py::handle ref_log_probs,
                        py::handle mask, double beta, int estimator, double max_kl) {
  Call call;
  const Shaping shaping{call.tokens_or_responses("rewards", rewards),
                        read_kl(call, log_probs, ref_log_probs, estimator), beta};
  call.mask(mask);
  const Result shaped = call.token_output(), kl = call.response_output();
  call.run([&](const Kernels& k, const Rows& rows) {
    k.token_rewards(rows, shaping, max_kl, shaped, kl);
  });
  return py::make_tuple(call.result(shaped), call.result(kl));
}

py::object overlong_penalties(py::handle lengths, double limit, double buffer) {
  Call call;
  std::vector<double> entries = call.numbers("lengths", lengths, Call::Allow::kNonNegative);
  for (double& entry : entries) entry = overlong_penalty(entry, limit, buffer);
  return call.result(entries);
}

py::object sequence_lengths(py::handle like, py::handle mask) {
  Call call;
  call.like(like);
  call.mask(mask);
  const Result lengths = call.response_output(Dtype::kInt64);
  call.run([&](const Kernels& k, const Rows& rows) {
    k.sequence_lengths(rows, reinterpret_cast<Index*>(lengths.output.data));
  });
  return call.result(lengths);
}

py::object sequence_sum(py::handle x_in, py::handle mask) {
  Call call;
  const Column x = call.tokens("x", x_in, Gradient::kExpected);
  call.mask(mask);
  const Result sums = call.response_output();
  call.run([&](const Kernels& k, const Rows& rows) { k.sequence_sum(rows, x, sums); });
  return call.result(sums);
}

py::object to_tokens(py::handle per_response, py::handle like, py::handle mask, bool checked) {
  Call call;
  const Column values = call.responses("per_response", per_response,
                                       checked ? Call::Allow::kFinite : Call::Allow::kAnything);
  call.like(like);
  call.mask(mask);
  const Result tokens = call.token_output();
  call.run([&](const Kernels& k, const Rows& rows) { k.to_tokens(rows, values, tokens); });
  return call.result(tokens);
}

}  // namespace

void bind_kl(py::module_& module) {
  module.def("kl", kl);
  module.def("kl_backward", kl_backward);
  module.def("shape_rewards", shape_rewards);
  module.def("token_rewards", token_rewards);
  module.def("overlong_penalty", overlong_penalties);
  module.def("sequence_lengths", sequence_lengths);
  module.def("sequence_sum", sequence_sum);
  module.def("to_tokens", to_tokens);
}

}  // namespace rk
