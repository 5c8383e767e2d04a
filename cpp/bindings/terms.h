// Groups of arguments that several bindings read alike.
#pragma once

#include "bindings/call.h"

namespace rk {

// Without a reference the KL is 0; Python allows that only at beta = 0.
inline KlTerm read_kl(Call& call, py::handle log_probs, py::handle ref_log_probs, int estimator) {
  const Column policy = call.tokens("log_probs", log_probs);
  return {policy, ref_log_probs.is_none() ? policy : call.tokens("ref_log_probs", ref_log_probs),
          static_cast<Estimator>(estimator)};
}

// Each response's KL in float64, whatever the type of the call's results.
inline std::vector<double> response_kl(Call& call, KlTerm term) {
  std::vector<double> kl(call.rows().count);
  const Output output{reinterpret_cast<char*>(kl.data()), 0, sizeof(double), Dtype::kFloat64};
  call.run([&](const Kernels& k, const Rows& rows) { k.sequence_kl(rows, term, output); });
  return kl;
}

}  // namespace rk
