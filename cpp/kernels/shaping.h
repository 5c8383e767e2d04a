// Rewards with the KL penalty taken off.
#pragma once

#include "core/row_loop.h"
#include "kernels/estimators.h"

namespace rk {
namespace {

// One row's shaped rewards, from its last tile to its first.
template <class T>
class ShapedRow {
 public:
  double kl = 0;

  RK_INLINE ShapedRow(const Shaping& shaping, Index row)
      : shaping_(shaping),
        unpaid_(shaping.rewards.per_response ? at_row(shaping.rewards, row) : 0) {}

  // `limit` has the last word on a token's KL.
  template <class Limit>
  RK_INLINE void fill(Tile<T>& tile, Limit limit, double* shaped) {
    const T* log_probs = tile.read(shaping_.kl.log_probs);
    const T* ref = tile.read(shaping_.kl.ref_log_probs);
    const double minus_beta = -shaping_.beta;
    with_estimator(shaping_.kl.estimator, [&](auto estimate) RK_LAMBDA {
      Wide<T> sum{};
      tile.each_reversed([&](auto lanes) RK_LAMBDA {
        const Wide<T> token_kl = limit(widen(kl_summand(estimate, lanes, log_probs, ref)));
        sum += token_kl;
        lanes.keep_wide(shaped, token_kl * minus_beta);
      });
      kl += total(sum);
    });
    if (shaping_.rewards.per_response) {
      shaped[tile.size - 1] += unpaid_;
      unpaid_ = 0;
      return;
    }
    const T* rewards = tile.read(shaping_.rewards);
    tile.each_reversed([&](auto lanes) RK_LAMBDA {
      lanes.keep_wide(shaped, lanes.kept_wide(shaped) + lanes.load_wide(rewards));
    });
  }

 private:
  const Shaping& shaping_;
  double unpaid_;
};

template <class T>
void token_rewards(const Rows& rows, Shaping shaping, double max_kl, Output out, Output kl) {
  const auto limit = [max_kl](Wide<T> x) RK_LAMBDA {
    return x.zip(x, [max_kl](F64 part, F64) { return min(splat<F64>(max_kl), part); });
  };
  scan_rows<T>(rows, [&](Index row, auto tiles) RK_LAMBDA {
    ShapedRow<T> shaper(shaping, row);
    tiles([&](Tile<T>& tile) RK_LAMBDA {
      WideBuffer shaped;
      shaper.fill(tile, limit, shaped);
      T* rewards = tile.write(out);
      tile.each_reversed([&](auto lanes) RK_LAMBDA {
        lanes.store(rewards, narrow(lanes.kept_wide(shaped)) + T{0});  // no -0 where the KL is 0
      });
    });
    put(kl, row, shaper.kl);
  });
}

}  // namespace
}  // namespace rk
