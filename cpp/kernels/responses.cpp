#include "kernels/responses.h"

#include <algorithm>
#include <cmath>

namespace rk {

double mean_of(const std::vector<double>& values) {
  if (values.empty()) return 0;
  double deviations = 0;
  for (const double value : values) deviations += value - values[0];
  return values[0] + deviations / static_cast<double>(values.size());
}

double threshold_beta(double beta, double mean_kl, double target, double factor) {
  constexpr double kTolerance = 1.5;
  if (mean_kl > kTolerance * target) return beta * factor;
  return mean_kl < target / kTolerance ? beta / factor : beta;
}

double round_to_four_places(double x) {
  // From here on, neighbouring doubles are further apart than the fourth place.
  if (!(std::abs(x) < 0x1p39)) return x;
  const double scaled = x * 1e4;
  double nearest = std::nearbyint(scaled);
  if (std::abs(scaled - nearest) == 0.5) {
    // The product may only have been rounded onto the half; its residual says from which side.
    const double residual = std::fma(x, 1e4, -scaled);
    if (residual != 0) nearest = residual > 0 ? std::ceil(scaled) : std::floor(scaled);
  }
  return nearest / 1e4;
}

PairLoss bradley_terry_loss(const std::vector<double>& chosen, const std::vector<double>& rejected,
                            const Column& margins, double* grad) {
  const auto count = static_cast<Index>(chosen.size());
  const double pairs = static_cast<double>(std::max<Index>(count, 1));
  double loss = 0, wins = 0;
  for (Index at = 0; at < count; ++at) {
    const double margin = *reinterpret_cast<const double*>(margins.data + at * margins.row_stride);
    const double lead = chosen[at] - rejected[at] - margin;
    const double e = std::exp(-std::abs(lead));
    loss += std::log1p(e) + std::max(-lead, 0.0);
    grad[at] = -(lead > 0 ? e : 1) / (1 + e) / pairs;
    wins += chosen[at] > rejected[at];
  }
  return {loss / pairs, wins / pairs};
}

}  // namespace rk
