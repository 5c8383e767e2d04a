// Adaptive KL shaping, once each response's KL is known. It must round exactly as a Python loop
// does, so it is compiled once, without fused multiply-adds.
#pragma once

#include <vector>

#include "core/runtime/types.h"

namespace rk {

// A response's k1, added from left to right. log_prob(t) and ref_log_prob(t) fetch a token's
// values.
// Not inlined: among calls into Python, the sum would be kept in memory and not in a register.
template <class Fetch>
RK_NOINLINE double kl_in_order(Index length, Fetch log_prob, Fetch ref_log_prob) {
  double sum = 0;
  for (Index at = 0; at < length; ++at) sum += log_prob(at) - ref_log_prob(at);
  return sum;
}

// The threshold controller's next beta.
double threshold_beta(double beta, double mean_kl, double target, double factor);

// All rounded to four places.
struct AdaptiveKl {
  std::vector<double> kl, shaped_rewards;
  double mean_kl, updated_beta;
};

// `kl` must not be empty.
AdaptiveKl adaptive_kl(const std::vector<double>& rewards, std::vector<double> kl, double beta,
                       double target, double factor);

}  // namespace rk
