// adaptive_kl_penalized_reward, the one function that rounds and returns plain lists.
#include <algorithm>
#include <cmath>

#include "bindings/terms.h"
#include "kernels/responses.h"

namespace rk {
namespace {

// On lists the sums must equal a Python loop's to the last bit, so they go from left to right.
template <class LogRatio>
double ordered_kl(Index count, LogRatio log_ratio) {
  double sum = 0;
  for (Index at = 0; at < count; ++at) sum += log_ratio(at);
  return sum;
}

std::vector<double> kl_of_rows(Call& call, KlTerm term) {
  const Rows& rows = call.rows();
  std::vector<double> kl(rows.count), mask(rows.mask.data ? call.positions() : 0);
  if (!mask.empty()) table().decode(rows.mask.dtype, rows.mask.data, call.positions(), mask.data());
  const auto* own = reinterpret_cast<const double*>(term.log_probs.data);
  const auto* ref = reinterpret_cast<const double*>(term.ref_log_probs.data);
  for (Index row = 0; row < rows.count; ++row) {
    const Index start = rows.offsets[row];
    kl[row] = ordered_kl(rows.offsets[row + 1] - start, [&](Index at) {
      const double entry = mask.empty() ? 1 : mask[start + at];
      return entry == 1 ? own[start + at] - ref[start + at] : entry == 0 ? 0 : double{NAN};
    });
  }
  if (!std::all_of(kl.begin(), kl.end(), [](double sum) { return std::isfinite(sum); })) {
    call.find_fault();
  }
  return kl;
}

// The same sums straight from lists of floats, with no copy. Anything unusual gives
// nothing, and is left to the general path and its errors. No Python code runs here, so the lists
// cannot change.
std::optional<std::vector<double>> kl_of_plain_lists(py::handle policy, py::handle reference,
                                                     std::size_t count) {
  const auto is_list_of = [](PyObject* value, std::size_t size) {
    return PyList_CheckExact(value) && static_cast<std::size_t>(PyList_GET_SIZE(value)) == size;
  };
  if (!is_list_of(policy.ptr(), count) || !is_list_of(reference.ptr(), count)) return {};
  std::vector<double> kl(count);
  for (std::size_t row = 0; row < count; ++row) {
    PyObject *own = PyList_GET_ITEM(policy.ptr(), row),
             *ref = PyList_GET_ITEM(reference.ptr(), row);
    if (!PyList_CheckExact(own) || !is_list_of(ref, PyList_GET_SIZE(own))) return {};
    const auto value = [](PyObject* list, Index at) {
      prefetch_later_items(PySequence_Fast_ITEMS(list) + at);
      PyObject* item = PyList_GET_ITEM(list, at);
      return PyFloat_CheckExact(item) ? PyFloat_AS_DOUBLE(item) : double{NAN};
    };
    kl[row] =
        ordered_kl(PyList_GET_SIZE(own), [&](Index at) { return value(own, at) - value(ref, at); });
    if (!std::isfinite(kl[row])) return {};
  }
  return kl;
}

std::vector<double> kl_of_any_layout(Call& call, py::handle policy, py::handle reference,
                                     py::handle mask) {
  const KlTerm term{call.tokens("log_probs_policy", policy),
                    call.tokens("log_probs_reference", reference), Estimator::kK1};
  call.mask(mask);
  return call.all_tokens_are_rows() ? kl_of_rows(call, term) : response_kl(call, term);
}

py::dict adaptive_kl_penalized_reward(py::handle rewards_in, py::handle policy,
                                      py::handle reference, py::handle mask, double beta,
                                      double target, double factor) {
  Call call;
  const std::vector<double>& rewards = call.numbers("rewards", rewards_in);
  auto plain = mask.is_none() ? kl_of_plain_lists(policy, reference, rewards.size()) : std::nullopt;
  const std::vector<double> kl =
      plain ? std::move(*plain) : kl_of_any_layout(call, policy, reference, mask);
  if (kl.empty()) throw py::value_error("at least one response is needed, got none");

  const auto rounded = [](double x) { return py::float_(round_to_four_places(x)); };
  py::list kl_list(kl.size()), shaped(kl.size());
  double sum = 0;
  for (std::size_t row = 0; row < kl.size(); ++row) {
    sum += kl[row];
    PyList_SET_ITEM(kl_list.ptr(), row, rounded(kl[row]).release().ptr());
    PyList_SET_ITEM(shaped.ptr(), row,
                    rounded(shaped_reward(rewards[row], beta, kl[row])).release().ptr());
  }
  const double mean = sum / static_cast<double>(kl.size());
  static const py::handle keys[] = {
      PyUnicode_InternFromString("per_response_kl"), PyUnicode_InternFromString("mean_kl"),
      PyUnicode_InternFromString("shaped_rewards"), PyUnicode_InternFromString("updated_beta")};
  py::dict result;
  result[keys[0]] = kl_list;
  result[keys[1]] = rounded(mean);
  result[keys[2]] = shaped;
  result[keys[3]] = rounded(threshold_beta(beta, mean, target, factor));
  return result;
}

}  // namespace

void bind_main_job(py::module_& module) {
  module.def("adaptive_kl_penalized_reward", adaptive_kl_penalized_reward);
  module.def("threshold_beta", threshold_beta);
}

}  // namespace rk
