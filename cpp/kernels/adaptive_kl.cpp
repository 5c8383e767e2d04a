#include "kernels/adaptive_kl.h"

#include <cmath>

#include "kernels/shaping.h"

namespace rk {
namespace {

// Python's round(x, 4).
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

}  // namespace

double threshold_beta(double beta, double mean_kl, double target, double factor) {
  constexpr double kTolerance = 1.5;
  if (mean_kl > kTolerance * target) return beta * factor;
  return mean_kl < target / kTolerance ? beta / factor : beta;
}

AdaptiveKl adaptive_kl(const std::vector<double>& rewards, std::vector<double> kl, double beta,
                       double target, double factor) {
  std::vector<double> shaped(kl.size());
  double sum = 0;
  for (std::size_t row = 0; row < kl.size(); ++row) {
    sum += kl[row];
    shaped[row] = round_to_four_places(shaped_reward(rewards[row], beta, kl[row]));
    kl[row] = round_to_four_places(kl[row]);
  }
  const double mean = sum / static_cast<double>(kl.size());
  return {std::move(kl), std::move(shaped), round_to_four_places(mean),
          round_to_four_places(threshold_beta(beta, mean, target, factor))};
}

}  // namespace rk
