// Kernels over [..., V] logits. The forward calls also return, as an opaque array, the few numbers
// a position that their backward calls need.
#include "bindings/logits_call.h"

namespace rk {
namespace {

py::tuple log_probs_and_entropy(py::handle logits, py::handle tokens_in, py::handle mask,
                                double temperature) {
  LogitsCall call(logits, {}, mask, temperature);
  const std::vector<Index> tokens = call.tokens(tokens_in);
  const Array state = call.new_state<EntropyRow>();
  call.run([&](const Kernels& k, const Positions& positions) {
    k.log_probs_and_entropy(positions, call.logits(0), tokens.data(),
                            reinterpret_cast<EntropyRow*>(state.data));
  });
  return py::make_tuple(call.result(state, &EntropyRow::log_prob),
                        call.result(state, &EntropyRow::entropy), state.owner);
}

py::object log_probs_and_entropy_backward(py::handle logits, py::handle tokens_in, py::handle mask,
                                          double temperature, py::handle state_in,
                                          py::handle log_prob_upstream,
                                          py::handle entropy_upstream) {
  LogitsCall call(logits, {}, mask, temperature);
  const std::vector<Index> tokens = call.tokens(tokens_in);
  const Array state = call.read_state<EntropyRow>(state_in);
  const std::vector<double> from_log_prob = call.read("upstream", log_prob_upstream).to_doubles();
  const std::vector<double> from_entropy = call.read("upstream", entropy_upstream).to_doubles();
  const Result grad = call.gradient(0);
  call.run([&](const Kernels& k, const Positions& positions) {
    k.log_probs_and_entropy_backward(positions, call.logits(0), tokens.data(),
                                     reinterpret_cast<const EntropyRow*>(state.data),
                                     from_log_prob.data(), from_entropy.data(), grad);
  });
  return call.result(grad);
}

py::tuple exact_kl(py::handle logits, py::handle ref_logits, py::handle mask, double temperature) {
  LogitsCall call(logits, ref_logits, mask, temperature);
  const Array state = call.new_state<KlRow>();
  call.run([&](const Kernels& k, const Positions& positions) {
    k.exact_kl(positions, call.logits(0), call.logits(1), reinterpret_cast<KlRow*>(state.data));
  });
  return py::make_tuple(call.result(state, &KlRow::kl), state.owner);
}

py::tuple exact_kl_backward(py::handle logits, py::handle ref_logits, py::handle mask,
                            double temperature, py::handle state_in, py::handle upstream_in,
                            bool wanted, bool ref_wanted) {
  LogitsCall call(logits, ref_logits, mask, temperature);
  const Array state = call.read_state<KlRow>(state_in);
  const std::vector<double> upstream = call.read("upstream", upstream_in).to_doubles();
  const Result grad = wanted ? call.gradient(0) : Result{};
  const Result ref_grad = ref_wanted ? call.gradient(1) : Result{};
  call.run([&](const Kernels& k, const Positions& positions) {
    k.exact_kl_backward(positions, call.logits(0), call.logits(1),
                        reinterpret_cast<const KlRow*>(state.data), upstream.data(), grad,
                        ref_grad);
  });
  return py::make_tuple(call.result(grad), call.result(ref_grad));
}

}  // namespace

void bind_logits(py::module_& module) {
  module.def("log_probs_and_entropy", log_probs_and_entropy);
  module.def("log_probs_and_entropy_backward", log_probs_and_entropy_backward);
  module.def("exact_kl", exact_kl);
  module.def("exact_kl_backward", exact_kl_backward);
}

}  // namespace rk
