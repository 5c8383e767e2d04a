// The backward recurrence y[t] = x[t] + decay * y[t + 1], a tile at a time, in float64.
#pragma once

#include "core/tile.h"

namespace rk {
namespace {

template <int kDistance>
constexpr int later_lane(int lane) {
  return lane + kDistance;
}

// With s[1] = x, the sums s[2n][t] = s[n][t] + decay^n * s[n][t + n] cover twice as many tokens at
// each step. At the vector width W, y[t] = s[W][t] + decay^W * y[t + W]: no lane waits for its
// neighbour, and a vector waits for one multiply-add of the vector after it.
template <class T>
class BackwardScan {
 public:
  // `last` is y just past the end of the row.
  RK_INLINE BackwardScan(double decay, double last) : carry_(last) {
    for (int step = 0; step <= kSteps; ++step, decay *= decay) powers_[step] = decay;
  }

  // Scans the tile before those seen so far: x is term(lanes), 0 past the tile's end, and
  // consume(lanes, next) gets y[t + 1].
  template <class Term, class Consume>
  RK_INLINE void run(Tile<T>& tile, Term term, Consume consume) {
    // All that follows the tile acts as one more token, just past its end.
    const auto carry_in = [&](int lane) RK_LAMBDA {
      return where(first_lanes<F64>(lane + 1) & ~first_lanes<F64>(lane), splat<F64>(carry_));
    };
    F64 powers[kSteps + 1], later[kSteps + 1];
    for (int step = 0; step <= kSteps; ++step) {
      powers[step] = splat<F64>(powers_[step]);
      later[step] = tile.size % kLanes<T> ? F64{} : carry_in(0);
    }
    tile.each_reversed([&](auto lanes) RK_LAMBDA {
      const Wide<T> x = term(lanes);
      Wide<T> next;
      for (int part = Wide<T>::kParts - 1; part >= 0; --part) {
        F64 sums = x.part[part];
        if (lanes.count < kLanes<T>) sums += carry_in(lanes.count - part * kWidth);
        const F64 y = spread<0>(sums, powers, later) + powers[kSteps] * later[kSteps];
        next.part[part] = shuffle<later_lane<1>>(y, later[kSteps]);
        later[kSteps] = y;
      }
      consume(lanes, next);
    });
    carry_ = later[kSteps][0];
  }

 private:
  static constexpr int kWidth = kLanes<double>, kSteps = __builtin_ctz(kWidth);

  // s[W] from s[2^kStep]. `later` holds each step's sums for the vector after this one.
  template <int kStep>
  static RK_INLINE F64 spread(F64 sums, const F64* powers, F64* later) {
    if constexpr (kStep == kSteps) {
      return sums;
    } else {
      const F64 ahead = shuffle<later_lane<1 << kStep>>(sums, later[kStep]);
      later[kStep] = sums;
      return spread<kStep + 1>(sums + powers[kStep] * ahead, powers, later);
    }
  }

  double carry_, powers_[kSteps + 1];
};

}  // namespace
}  // namespace rk
