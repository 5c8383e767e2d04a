// adaptive_kl_penalized_reward, the one function that returns plain lists.
#include "kernels/adaptive_kl.h"

#include <cmath>

#include "bindings/entry.h"

namespace rk {
namespace {

// Each response's KL straight from lists of floats, with no copy. Anything unusual gives nothing,
// and is left to the general path and its errors. Python code, which could change the lists, runs
// only between rows.
std::optional<std::vector<double>> kl_of_plain_lists(py::handle policy, py::handle reference,
                                                     std::size_t count) {
  const auto is_list_of = [](PyObject* value, std::size_t size) {
    return PyList_CheckExact(value) && static_cast<std::size_t>(PyList_GET_SIZE(value)) == size;
  };
  const auto floats_of = [](PyObject* list) {
    return [list](Index at) {
      prefetch_later_items(PySequence_Fast_ITEMS(list) + at);
      PyObject* item = PyList_GET_ITEM(list, at);
      return PyFloat_CheckExact(item) ? PyFloat_AS_DOUBLE(item) : double{NAN};
    };
  };
  std::vector<double> kl(count);
  for (std::size_t row = 0; row < count; ++row) {
    if (row % 16 == 15) check_signals();
    if (!is_list_of(policy.ptr(), count) || !is_list_of(reference.ptr(), count)) return {};
    PyObject *own = PyList_GET_ITEM(policy.ptr(), row),
             *ref = PyList_GET_ITEM(reference.ptr(), row);
    if (!PyList_CheckExact(own) || !is_list_of(ref, PyList_GET_SIZE(own))) return {};
    kl[row] = kl_in_order(PyList_GET_SIZE(own), floats_of(own), floats_of(ref));
    if (!std::isfinite(kl[row])) return {};
  }
  return kl;
}

py::list to_list(const std::vector<double>& numbers) {
  py::list list(numbers.size());
  for (std::size_t at = 0; at < numbers.size(); ++at) {
    PyList_SET_ITEM(list.ptr(), at, py::float_(numbers[at]).release().ptr());
  }
  return list;
}

py::object to_python(const AdaptiveKl& result) {
  return py::make_tuple(to_list(result.kl), result.mean_kl, to_list(result.shaped_rewards),
                        result.updated_beta);
}

py::object adaptive_kl_of_any_layout(Call& call, Options& options) {
  const std::vector<double>& rewards = call.numbers("rewards", 0);
  const Tokens policy{call.input("log_probs_policy", kPerToken)};
  const Tokens reference{call.input("log_probs_reference", kPerToken)};
  call.end_inputs();
  if (rewards.empty()) throw py::value_error("at least one response is needed, got none");
  std::vector<double> kl(rewards.size());
  call.run([&](const Kernels& needed) {
    // Lists of any float type get the sums of a Python loop.
    const Kernels& kernels = call.rows().from_lists ? table().float64 : needed;
    kernels.sequence_kl(call.rows(), policy, reference, Estimator::kK1,
                        {float64_output(kl.data())});
  });
  return to_python(adaptive_kl(rewards, std::move(kl), options.get<double>("beta"),
                               options.get<double>("target"), options.get<double>("factor")));
}

// The same result, or None unless the log-probs are lists of floats and the rewards are in order.
py::object adaptive_kl_of_lists(py::handle rewards_in, py::handle policy, py::handle reference,
                                double beta, double target, double factor) try {
  if (!PyList_CheckExact(policy.ptr()) || !looks_plain(rewards_in)) return py::none();
  const Operand operand = read_operand("rewards", rewards_in);
  if (!operand.is_per_response() || operand.row_count() == 0) return py::none();
  const std::vector<double> rewards = operand.array.to_doubles();
  for (const double reward : rewards) {
    if (!std::isfinite(reward)) return py::none();
  }
  auto kl = kl_of_plain_lists(policy, reference, rewards.size());
  return kl ? to_python(adaptive_kl(rewards, std::move(*kl), beta, target, factor)) : py::none();
} catch (const NotPlain&) {
  return py::none();
}

}  // namespace

void bind_adaptive_kl(py::module_& module) {
  bind_call(module, "adaptive_kl", adaptive_kl_of_any_layout);
  module.def("adaptive_kl_of_lists", adaptive_kl_of_lists);
  module.def("threshold_beta", threshold_beta);
}

}  // namespace rk
