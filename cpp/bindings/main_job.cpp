// adaptive_kl_penalized_reward, the one function that rounds and returns plain lists.
#include <cmath>

#include "bindings/terms.h"
#include "kernels/responses.h"

namespace rk {
namespace {

// On lists the sums must equal a Python loop's to the last bit, so they go from left to right.
std::vector<double> kl_in_order(Call& call, KlTerm term) {
  const Rows& rows = call.rows();
  std::vector<double> kl(rows.count), mask(rows.mask.data ? call.positions() : 0);
  bool suspect = rows.mask.data;
  call.run([&](const Kernels&, const Rows&) {
    if (!mask.empty())
      table().decode(rows.mask.dtype, rows.mask.data, call.positions(), mask.data());
    for (Index row = 0; row < rows.count; ++row) {
      const Index start = rows.offsets[row];
      kl[row] =
          ordered_kl(reinterpret_cast<const double*>(term.log_probs.data) + start,
                     reinterpret_cast<const double*>(term.ref_log_probs.data) + start,
                     mask.empty() ? nullptr : mask.data() + start, rows.offsets[row + 1] - start);
      suspect |= !std::isfinite(kl[row]);
    }
  });
  if (suspect) response_kl(call, term);  // for its checks
  return kl;
}

py::dict adaptive_kl_penalized_reward(py::handle rewards_in, py::handle policy,
                                      py::handle reference, py::handle mask, double beta,
                                      double target, double factor) {
  Call call;
  const std::vector<double>& rewards = call.numbers("rewards", rewards_in);
  const KlTerm term{call.tokens("log_probs_policy", policy),
                    call.tokens("log_probs_reference", reference), Estimator::kK1};
  call.mask(mask);
  if (rewards.empty()) throw py::value_error("at least one response is needed, got none");
  const std::vector<double> kl =
      call.all_tokens_are_rows() ? kl_in_order(call, term) : response_kl(call, term);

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
