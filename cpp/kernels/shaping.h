// Rewards with the KL penalty taken off.
#pragma once

#include "core/row_loop.h"
#include "kernels/estimators.h"

namespace rk {
namespace {

// One row's shaped rewards, from its last token to its first.
template <class T>
class ShapedRow {
 public:
  double kl = 0;

  RK_INLINE ShapedRow(const Shaping& shaping, Index row)
      : shaping_(shaping),
        unpaid_(shaping.rewards.per_response ? at_row(shaping.rewards, row) : 0) {}

  // Calls consume(lanes, rewards) on each vector. `limit` has the last word on a token's KL.
  template <class Limit, class Consume>
  RK_INLINE void each_reversed(Tile<T>& tile, Limit limit, Consume consume) {
    const T* log_probs = tile.read(shaping_.kl.log_probs);
    const T* ref = tile.read(shaping_.kl.ref_log_probs);
    const T* rewards = shaping_.rewards.per_response ? nullptr : tile.read(shaping_.rewards);
    const double minus_beta = -shaping_.beta;
    with_estimator(shaping_.kl.estimator, [&](auto estimate) RK_LAMBDA {
      Wide<T> sum{};
      tile.each_reversed([&](auto lanes) RK_LAMBDA {
        const Wide<T> token_kl =
            limit(widen(kl_summand(estimate, lanes.load(log_probs), lanes.load(ref))));
        sum += token_kl;
        Wide<T> shaped = token_kl * minus_beta;
        if (rewards) shaped += widen(lanes.load(rewards));
        if (__builtin_expect(!paid_, false)) {
          shaped += Wide<T>::one_lane(lanes.count - 1, unpaid_);
          paid_ = true;
        }
        consume(lanes, shaped);
      });
      kl += total(sum);
    });
  }

 private:
  const Shaping& shaping_;
  const double unpaid_;
  bool paid_ = false;
};

template <class T>
void token_rewards(const Rows& rows, Shaping shaping, double max_kl, Output out, Output kl) {
  const auto limit = [max_kl](Wide<T> x) RK_LAMBDA {
    return x.zip(x, [max_kl](F64 part, F64) { return min(splat<F64>(max_kl), part); });
  };
  scan_rows<T>(rows, [&](Index row, auto tiles) RK_LAMBDA {
    ShapedRow<T> shaped(shaping, row);
    tiles([&](Tile<T>& tile) RK_LAMBDA {
      T* rewards = tile.write(out);
      shaped.each_reversed(tile, limit, [&](auto lanes, Wide<T> reward) RK_LAMBDA {
        lanes.store(rewards, narrow(reward) + T{0});  // no -0 where the KL is 0
      });
    });
    put(kl, row, shaped.kl);
  });
}

}  // namespace
}  // namespace rk
