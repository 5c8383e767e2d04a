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

  template <class Reward>
  RK_INLINE void run(Tile<T>& tile, Reward reward, Column values_in, Output advantages_out,
                     Output returns_out) {
    const T* values = tile.read(values_in);
    T *advantages = tile.write(advantages_out), *returns = tile.write(returns_out);
    const double gamma = gamma_, lam = lam_;
    scan_.run(
        tile,
        [&](auto lanes)
            RK_LAMBDA { return lanes.load_wide(values) * (1 - lam) + reward(lanes) * lam; },
        [&](auto lanes, Wide<T> next) RK_LAMBDA {
          const Wide<T> lambda_return = reward(lanes) + next * gamma;
          lanes.store(advantages, lambda_return - lanes.reload_wide(values));
          lanes.store(returns, lambda_return);
        });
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
      const auto reward = [&](auto lanes) RK_LAMBDA { return lanes.load_wide(rewards); };
      estimate.run(tile, reward, values, advantages, returns);
    });
  });
}

template <class T>
void ppo_advantages(const Rows& rows, Shaping shaping, Column values, Discounting discounting,
                    Output advantages, Output returns, Output kl) {
  scan_rows<T>(rows, [&](Index row, auto tiles) RK_LAMBDA {
    ShapedRow<T> shaper(shaping, row);
    GaeRow<T> estimate(discounting, row);
    tiles([&](Tile<T>& tile) RK_LAMBDA {
      WideBuffer shaped;
      shaper.fill(tile, [](Wide<T> token_kl) RK_LAMBDA { return token_kl; }, shaped);
      const auto reward = [&](auto lanes) RK_LAMBDA { return lanes.kept_wide(shaped); };
      estimate.run(tile, reward, values, advantages, returns);
    });
    put(kl, row, shaper.kl);
  });
}

template <class T>
void discounted_returns(const Rows& rows, Column rewards_in, double gamma, Output out) {
  scan_rows<T>(rows, [&](Index, auto tiles) RK_LAMBDA {
    BackwardScan<T> scan(gamma, 0);
    tiles([&](Tile<T>& tile) RK_LAMBDA {
      const T* rewards = tile.read(rewards_in);
      T* returns = tile.write(out);
      const auto reward = [&](auto lanes) RK_LAMBDA { return lanes.load_wide(rewards); };
      scan.run(tile, reward, [&, gamma](auto lanes, Wide<T> next) RK_LAMBDA {
        lanes.store(returns, reward(lanes) + next * gamma);
      });
    });
  });
}

}  // namespace
}  // namespace rk
