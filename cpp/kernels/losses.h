// The critic's loss and the weights that correct for a stale rollout policy.
#pragma once

#include "kernels/estimators.h"
#include "kernels/reduction.h"

namespace rk {
namespace {

template <class T>
LossTotals value_loss(const Rows& rows, Column values_in, Column old_in, Column returns_in,
                      double clip, Reduction reduction, Output out) {
  using V = Vec<T>;
  return sum_tiles<T>(rows, [&](Tile<T>& tile) RK_LAMBDA {
    const T *values = tile.read(values_in), *old_values = tile.read(old_in);
    const T* returns = tile.read(returns_in);
    T* grad = tile.write(out);
    const double share = token_share(reduction, tile.row);
    const V reach = splat<V>(clip), shares = splat<V>(share);
    V squares{}, clipped_count{};
    tile.each([&](auto lanes) RK_LAMBDA {
      const V value = lanes.load(values), old = lanes.load(old_values),
              target = lanes.load(returns);
      const V plain = value - target, held = clamp(value, old - reach, old + reach) - target;
      const auto clipped = abs(held) > abs(plain);
      const V error = clipped ? held : plain;
      squares += error * error;
      clipped_count += where(clipped, splat<V>(1));
      lanes.store(grad, where(~clipped, plain * shares));
    });
    return LossSum{{share * total(squares) / 2, double(tile.size), total(clipped_count), 0, 0}};
  });
}

template <class V>
RK_INLINE V importance_weight(V log_ratio, WeightLimits limits) {
  const V ratio = ratio_of(log_ratio).value;
  const auto inside = (ratio >= splat<V>(limits.low)) & (ratio <= splat<V>(limits.high));
  return where(inside, min(splat<V>(limits.cap), ratio));
}

template <class T>
void importance_weights(const Rows& rows, Column log_probs_in, Column rollout_in, bool per_sequence,
                        WeightLimits limits, Output out) {
  const auto rule = [&](Tile<T>& tile) RK_LAMBDA {
    const T *log_probs = tile.read(log_probs_in), *rollout = tile.read(rollout_in);
    if (per_sequence) {
      return tile.sum([&](auto lanes)
                          RK_LAMBDA { return kl_summand(K1{}, lanes, log_probs, rollout); });
    }
    T* weights = tile.write(out);
    tile.each([&, limits](auto lanes) RK_LAMBDA {
      lanes.store(weights, importance_weight(lanes.difference(log_probs, rollout), limits));
    });
    return 0.0;
  };
  sum_rows<T>(rows, rule, [&](Index row, double log_ratio) {
    if (per_sequence) put(out, row, importance_weight(splat<F64>(log_ratio), limits)[0]);
  });
}

}  // namespace
}  // namespace rk
