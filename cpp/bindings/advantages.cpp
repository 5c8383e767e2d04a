// Scans over tokens, and whitening.
#include <cmath>

#include "bindings/terms.h"

namespace rk {
namespace {

Discounting read_discounting(Call& call, double gamma, py::handle lam_in, py::handle bootstrap) {
  const Column lam = call.responses_or_number("lam", lam_in);
  return {gamma, lam, call.responses_or_number("bootstrap", bootstrap)};
}

// Only once the call has checked how many there are.
void check_lam(const Column& lam, Index rows) {
  const auto* values = reinterpret_cast<const double*>(lam.data);
  for (Index row = 0; row < (lam.row_stride ? rows : 1); ++row) {
    if (values[row] >= 0 && values[row] <= 1) continue;
    throw py::value_error(text("lam must be between 0 and 1, got ", values[row],
                               lam.row_stride ? text(" at response ", row) : ""));
  }
}

py::tuple gae(py::handle rewards_in, py::handle values_in, py::handle mask, double gamma,
              py::handle lam, py::handle bootstrap) {
  Call call;
  const Column rewards = call.tokens("token_rewards", rewards_in);
  const Column values = call.tokens("values", values_in);
  const Discounting discounting = read_discounting(call, gamma, lam, bootstrap);
  call.mask(mask);
  check_lam(discounting.lam, call.rows().count);
  const Result advantages = call.token_output(), returns = call.token_output();
  call.run([&](const Kernels& k, const Rows& rows) {
    k.gae(rows, rewards, values, discounting, advantages, returns);
  });
  return py::make_tuple(call.result(advantages), call.result(returns));
}

py::object discounted_returns(py::handle rewards_in, py::handle mask, double gamma) {
  Call call;
  const Column rewards = call.tokens("token_rewards", rewards_in);
  call.mask(mask);
  const Result returns = call.token_output();
  call.run([&](const Kernels& k, const Rows& rows) {
    k.discounted_returns(rows, rewards, gamma, returns);
  });
  return call.result(returns);
}

py::tuple ppo_advantages(py::handle rewards, py::handle log_probs, py::handle ref_log_probs,
                         py::handle values_in, py::handle mask, double beta, int estimator,
                         double gamma, py::handle lam, py::handle bootstrap) {
  Call call;
  const Shaping shaping{call.tokens_or_responses("rewards", rewards),
                        read_kl(call, log_probs, ref_log_probs, estimator), beta};
  const Column values = call.tokens("values", values_in);
  const Discounting discounting = read_discounting(call, gamma, lam, bootstrap);
  call.mask(mask);
  check_lam(discounting.lam, call.rows().count);
  const Result advantages = call.token_output(), returns = call.token_output();
  const Result kl = call.response_output();
  call.run([&](const Kernels& k, const Rows& rows) {
    k.ppo_advantages(rows, shaping, values, discounting, advantages, returns, kl);
  });
  return py::make_tuple(call.result(advantages), call.result(returns), call.result(kl));
}

py::tuple to_tuple(Moments moments) {
  if (!std::isfinite(moments.m2))
    throw py::value_error("x is too large: its variance overflows float64");
  return py::make_tuple(static_cast<Index>(moments.count), moments.mean, moments.m2);
}

py::tuple moments(py::handle x_in, py::handle mask) {
  Call call;
  const Column x = call.values("x", x_in);
  call.mask(mask);
  return to_tuple(call.run([&](const Kernels& k, const Rows& rows) { return k.moments(rows, x); }));
}

py::tuple merge_moments(double count, double mean, double m2, double other_count, double other_mean,
                        double other_m2) {
  return to_tuple(table().merge_moments({count, mean, m2}, {other_count, other_mean, other_m2}));
}

py::object whiten(py::handle x_in, py::handle mask, double mean, double scale) {
  Call call;
  const Column x = call.values("x", x_in);
  call.mask(mask);
  const Result out = call.token_output();
  call.run([&](const Kernels& k, const Rows& rows) { k.whiten(rows, x, mean, scale, out); });
  return call.result(out);
}

}  // namespace

void bind_advantages(py::module_& module) {
  module.def("gae", gae);
  module.def("discounted_returns", discounted_returns);
  module.def("ppo_advantages", ppo_advantages);
  module.def("moments", moments);
  module.def("merge_moments", merge_moments);
  module.def("whiten", whiten);
}

}  // namespace rk
