// The weights that correct for a sampler that differs from the policy, and the mask that rejects
// what differs too much.
#pragma once

#include "core/loop/loop.h"
#include "core/simd/exp.h"
#include "core/targets/flags.h"

namespace rk {

// Whose log-ratio makes a weight: the token's, or the sum or the mean of its response's.
enum class Level { kToken, kSequence, kGeometric };

// The weights from `low` to `high`, both included.
struct Band {
  double low, high;

  template <class Visit>
  void fields(Visit visit) {
    visit("low", low), visit("high", high);
  }
};

// A weight outside the band becomes 0; the others are held between `floor` and `cap`.
struct Truncation {
  double floor, cap;

  template <class Visit>
  void fields(Visit visit) {
    visit("floor", floor), visit("cap", cap);
  }
};

namespace {

// A Band as log-ratios, so that a token is judged with no exp, and so with no cap.
class LogBand {
 public:
  explicit LogBand(Band band) : low_(edge(band.low, -1)), high_(edge(band.high, 1)) {}

  template <class V>
  Mask<V> contains(V log_ratio) const {
    return (log_ratio >= splat<V>(low_)) & (log_ratio <= splat<V>(high_));
  }
  bool contains(double log_ratio) const { return contains(splat<F64>(log_ratio))[0]; }

 private:
  // Moved outwards by the rounding of log and exp, so that a weight on the edge is inside.
  static double edge(double weight, int outwards) {
    const double log = __builtin_log(weight);
    if (__builtin_isinf(log)) return log;
    return log + outwards * 0x1p-52 * (1 + __builtin_fabs(log));
  }

  double low_, high_;
};

template <class V>
V importance_weight(V log_ratio, LogBand band, Truncation limits) {
  const V held = clamp(ratio_of(log_ratio).value, splat<V>(limits.floor), splat<V>(limits.cap));
  return where(band.contains(log_ratio), held);
}

inline double response_log_ratio(Level level, double sum, Index tokens) {
  return level == Level::kGeometric && tokens > 0 ? sum / static_cast<double>(tokens) : sum;
}

template <class T>
void token_weights(const Rows& rows, Tokens log_probs, Tokens rollout_log_probs, Band band,
                   Truncation limits, TokenOutput weights) {
  const auto formula = [=, band = LogBand(band)](auto log_prob, auto rollout) {
    return importance_weight(log_prob - rollout, band, limits);
  };
  map_tokens<T>(rows, weights, formula, log_probs, rollout_log_probs);
}

template <class T>
void sequence_weights(const Rows& rows, Tokens log_probs, Tokens rollout_log_probs, Level level,
                      Band band, Truncation limits, ResponseOutput weights) {
  const auto weigh = [=, band = LogBand(band)](Index row, double sum, Index tokens) {
    const F64 log_ratio = splat<F64>(response_log_ratio(level, sum, tokens));
    weights.set(row, importance_weight(log_ratio, band, limits)[0]);
  };
  const auto formula = [](auto log_prob, auto rollout) { return log_prob - rollout; };
  sum_tokens<T>(rows, weigh, formula, wide(log_probs), wide(rollout_log_probs));
}

// One pass: a response's tokens are kept at first, and cleared once it turns out to be rejected.
template <class T>
void rejection_mask(const Rows& rows, Tokens log_probs, Tokens rollout_log_probs, Level level,
                    Band band, double veto_low, double veto_high, FlagOutput output) {
  using V = Vec<T>;
  const LogBand inside(band), allowed({veto_low, veto_high});
  const auto keep = flags(output);
  const auto vetoes = [=](V d) { return allowed.contains(d) ? V{} : splat<V>(1); };
  const auto veto = row_sums([=, &rows](Index row, double count) {
    if (count > 0) keep.clear(rows, row);
  });
  if (level == Level::kToken) {
    const auto formula = [=](V log_prob, V rollout) {
      return std::tuple{inside.contains(log_prob - rollout), vetoes(log_prob - rollout)};
    };
    return map_tokens<T>(rows, std::tuple{keep, veto}, formula, log_probs, rollout_log_probs);
  }
  const auto formula = [=](V log_prob, V rollout) {
    return std::tuple{~Mask<V>{}, vetoes(log_prob - rollout), widen(log_prob - rollout)};
  };
  const auto judge = row_sums([=, &rows](Index row, double sum, Index tokens) {
    if (!inside.contains(response_log_ratio(level, sum, tokens))) keep.clear(rows, row);
  });
  map_tokens<T>(rows, std::tuple{keep, veto, judge}, formula, log_probs, rollout_log_probs);
}

}  // namespace
}  // namespace rk
