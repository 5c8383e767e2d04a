// The maths with one number a response. There is too little of it to vectorise, so it is compiled
// once, and without fused multiply-adds, to round exactly as Python does.
#pragma once

#include <algorithm>
#include <vector>

#include "core/types.h"

namespace rk {

inline double shaped_reward(double reward, double beta, double kl) { return reward - beta * kl; }

inline double overlong_penalty(double length, double limit, double buffer) {
  return std::clamp(limit - buffer - length, -buffer, 0.0) / buffer;
}

// Exact if all the values are equal.
double mean_of(const std::vector<double>& values);

// The threshold controller's next beta.
double threshold_beta(double beta, double mean_kl, double target, double factor);

// Python's round(x, 4).
double round_to_four_places(double x);

struct PairLoss {
  double loss, accuracy;
};

// `grad` is with respect to `chosen`.
PairLoss bradley_terry_loss(const std::vector<double>& chosen, const std::vector<double>& rejected,
                            const Column& margins, double* grad);

}  // namespace rk
