// The backward recurrence y[t] = x[t] + decay * y[t + 1], a tile at a time, in float64.
#pragma once

#include "core/tile.h"

namespace rk {
namespace {

// Unrolled by the vector width W, the recurrence is
//   y[t] = x[t] + decay * x[t + 1] + ... + decay^(W - 1) * x[t + W - 1] + decay^W * y[t + W],
// in which no lane waits for its neighbour, and shifted loads do the work of shuffles.
template <class T>
class BackwardScan {
 public:
  // `last` is y just past the end of the row.
  RK_INLINE BackwardScan(double decay, double last) : carry_(last) {
    powers_[0] = 1;
    for (int i = 1; i <= kWidth; ++i) powers_[i] = powers_[i - 1] * decay;
  }

  // Scans the tile before those seen so far: x is term(lanes), 0 past the tile's end, and
  // consume(lanes, next) gets y[t + 1].
  template <class Term, class Consume>
  RK_INLINE void run(Tile<T>& tile, Term term, Consume consume) {
    WideBuffer x;
    tile.each_reversed([&](auto lanes) RK_LAMBDA { lanes.store_wide(x, term(lanes)); });
    // All that follows the tile acts as one more token.
    for (int at = 0; at < 2 * kLanes<T>; at += kWidth) store(x + tile.size + at, F64{});
    x[tile.size] = carry_;

    F64 powers[kWidth + 1], later{};
    for (int i = 0; i <= kWidth; ++i) powers[i] = splat<F64>(powers_[i]);
    tile.each_reversed([&](auto lanes) RK_LAMBDA {
      Wide<T> next;
      for (int part = Wide<T>::kParts - 1; part >= 0; --part) {
        const double* following = x + lanes.at + part * kWidth + 1;
        F64 near = load(following);
        for (int i = 1; i < kWidth; ++i) near += powers[i] * load(following + i);
        next.part[part] = later = near + powers[kWidth] * later;
      }
      consume(lanes, next);
    });
    carry_ = x[0] + powers_[1] * later[0];
  }

 private:
  static constexpr int kWidth = kLanes<double>;
  double carry_, powers_[kWidth + 1];
};

}  // namespace
}  // namespace rk
