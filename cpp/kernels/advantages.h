// Discounted returns and generalised advantage estimation.
#pragma once

#include "core/scan.h"
#include "kernels/shaping.h"

namespace rk {
namespace {

// GAE as one scan. With h[t] = (1 - lam) * V[t] + lam * G[t], the lambda-return is
// G[t] = r[t] + gamma * h[t + 1], so h decays by gamma * lam; the advantage is G - V.
template <class T>
class GaeRow {
 public:
  RK_INLINE GaeRow(const Discounting& discounting, Index row)
      : gamma_(discounting.gamma),
        lam_(at_row(discounting.lam, row)),
        scan_(gamma_ * lam_, at_row(discounting.bootstrap, row)) {}

  // Returns the step to call with each vector of the tile's rewards, from the last to the first.
  RK_INLINE auto over(Tile<T>& tile, Column values_in, Output advantages_out, Output returns_out) {
    const T* values = tile.read(values_in);
    T *advantages = tile.write(advantages_out), *returns = tile.write(returns_out);
    return [this, values, advantages, returns](auto lanes, Wide<T> reward) RK_LAMBDA {
      const Wide<T> value = widen(lanes.load(values));
      const Wide<T> next = scan_.following(value * (1 - lam_) + reward * lam_, lanes.count);
      const Wide<T> lambda_return = reward + next * gamma_;
      lanes.store(advantages, narrow(lambda_return - value));
      lanes.store(returns, narrow(lambda_return));
    };
  }

 private:
  const double gamma_, lam_;
  BackwardScan<T> scan_;
};

template <class T>
void gae(const Rows& rows, Column rewards_in, Column values, Discounting discounting,
         Output advantages, Output returns) {
  scan_rows<T>(rows, [&](Index row, auto tiles) RK_LAMBDA {
    GaeRow<T> estimate(discounting, row);
    tiles([&](Tile<T>& tile) RK_LAMBDA {
      const T* rewards = tile.read(rewards_in);
      const auto step = estimate.over(tile, values, advantages, returns);
      tile.each_reversed([&](auto lanes) RK_LAMBDA { step(lanes, widen(lanes.load(rewards))); });
    });
  });
}

template <class T>
void ppo_advantages(const Rows& rows, Shaping shaping, Column values, Discounting discounting,
                    Output advantages, Output returns, Output kl) {
  scan_rows<T>(rows, [&](Index row, auto tiles) RK_LAMBDA {
    ShapedRow<T> shaped(shaping, row);
    GaeRow<T> estimate(discounting, row);
    tiles([&](Tile<T>& tile) RK_LAMBDA {
      shaped.each_reversed(
          tile, [](Wide<T> token_kl) RK_LAMBDA { return token_kl; },
          estimate.over(tile, values, advantages, returns));
    });
    put(kl, row, shaped.kl);
  });
}

template <class T>
void discounted_returns(const Rows& rows, Column rewards_in, double gamma, Output out) {
  scan_rows<T>(rows, [&](Index, auto tiles) RK_LAMBDA {
    BackwardScan<T> scan(gamma, 0);
    tiles([&](Tile<T>& tile) RK_LAMBDA {
      const T* rewards = tile.read(rewards_in);
      T* returns = tile.write(out);
      tile.each_reversed([&, gamma](auto lanes) RK_LAMBDA {
        const Wide<T> reward = widen(lanes.load(rewards));
        lanes.store(returns, narrow(reward + scan.following(reward, lanes.count) * gamma));
      });
    });
  });
}

}  // namespace
}  // namespace rk
