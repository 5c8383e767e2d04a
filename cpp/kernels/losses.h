// The losses of a critic and of a reward model, with their gradients.
#pragma once

#include "kernels/reduction.h"

namespace rk {

struct ValueMetrics {
  double clip_fraction;

  template <class Visit>
  void fields(Visit visit) {
    visit("clip_fraction", clip_fraction);
  }
};

struct PairMetrics {
  double accuracy;

  template <class Visit>
  void fields(Visit visit) {
    visit("accuracy", accuracy);
  }
};

namespace {

template <class T>
void value_loss(const Rows& rows, Tokens values, OptionalTokens old_values, Tokens returns,
                double clip, Reduction reduction, ScalarOutput loss, TokenOutput grad,
                ValueMetrics& metrics) {
  using V = Vec<T>;
  const auto formula = [=](V value, V old, V target, double share) {
    const V plain = value - target, held = clamp(value, old - T(clip), old + T(clip)) - target;
    const Mask<V> clipped = abs(held) > abs(plain);
    const V error = clipped ? held : plain;
    return std::tuple{where(~clipped, plain * T(share)), error * error,
                      where(clipped, splat<V>(1))};
  };
  const TokenShares shares(rows, reduction);
  double squares;
  const std::tuple targets{grad, batch_sum(squares, shares.of_row()),
                           batch_mean(metrics.clip_fraction)};
  map_tokens<T>(rows, targets, formula, values, or_else(old_values, values), returns,
                per_row(shares.of_row()));
  loss.set(0, squares / 2);
}

// -log sigmoid(lead). Through e^-|lead|, it neither overflows nor loses its tails.
struct PairLoss {
  double value, slope;

  explicit PairLoss(double lead) {
    const double e = __builtin_exp(-__builtin_fabs(lead));
    value = __builtin_log1p(e) + (lead < 0 ? -lead : 0);
    slope = -(lead > 0 ? e : 1) / (1 + e);
  }
};

// `grad` is with respect to `chosen`. A `denominator` of 0 stands for the number of pairs.
template <class T>
void bradley_terry_loss(const Rows& rows, Responses chosen, Responses rejected,
                        Input<kPerResponse | kOneNumber> margins,
                        Input<kPerResponse | kOptional> optional_weights, double smoothing,
                        double denominator, ScalarOutput loss, TokenOutput grad,
                        PairMetrics& metrics) {
  const double pairs = static_cast<double>(rows.count > 0 ? rows.count : 1);
  if (denominator == 0) denominator = pairs;
  const auto weights = or_else(optional_weights, ones());
  double sum = 0, wins = 0;
  for (Index row = 0; row < rows.count; ++row) {
    const double lead = chosen[row] - rejected[row], weight = weights[row];
    PairLoss pair(lead - margins[row]);
    if (smoothing > 0) {
      const PairLoss swapped(-lead - margins[row]);
      pair.value = (1 - smoothing) * pair.value + smoothing * swapped.value;
      pair.slope = (1 - smoothing) * pair.slope - smoothing * swapped.slope;
    }
    sum += weight * pair.value;
    grad.set(row, weight * pair.slope / denominator);
    wins += lead > 0;
  }
  loss.set(0, sum / denominator);
  metrics.accuracy = wins / pairs;
}

}  // namespace
}  // namespace rk
