// The backward recurrence y[t] = x[t] + decay * y[t + 1] over a row's valid tokens, in float64.
#pragma once

#include "core/operands/operands.h"

namespace rk {
namespace {

template <int kDistance>
constexpr int later_lane(int lane) {
  return lane + kDistance;
}

// The recurrence over one tile, a vector at a time from its last to its first.
//
// It works on next[t] = y[t + 1]. With s[2][t] = x[t + 1] + decay * x[t + 2], the sums
// s[2n][t] = s[n][t] + decay^n * s[n][t + n] cover twice as many tokens at each step. At the vector
// width W, next[t] = s[W][t] + decay^W * next[t + W]: no lane waits for its neighbour, and a vector
// waits for one multiply-add of the vector after it.
template <class T>
class TileScan {
 public:
  // `carried` is y just past the tile's end. When the scan ends, it becomes y at the tile's start.
  RK_INLINE TileScan(double decay, double& carried, int size) : carried_(carried) {
    for (int step = 0; step <= kSteps; ++step, decay *= decay) {
      powers_[step] = splat<F64>(decay), later_[step] = F64{};  // `= {}` would be a slow memset
    }
    // All that follows the tile acts as one more token. A tail has a spare lane for it.
    if (size % kLanes<T> == 0) later_[0] = in_lane<F64>(0, carried);
  }
  TileScan(const TileScan&) = delete;
  RK_INLINE ~TileScan() { carried_ = (later_[0] + powers_[0] * later_[kSteps])[0]; }

  template <Fill kFill>
  RK_INLINE auto operator()(Lanes<T, kFill> lanes) {
    return [this, lanes](Wide<T> x) RK_LAMBDA {
      x = lanes.tokens_only(x);
      Wide<T> next;
      for (int part = Wide<T>::kParts - 1; part >= 0; --part) {
        F64 terms = x.part[part];
        if (kFill == Fill::kTail) terms += in_lane<F64>(lanes.count - part * kWidth, carried_);
        const F64 pairs = shuffle<later_lane<1>>(terms, later_[0]) +
                          powers_[0] * shuffle<later_lane<2>>(terms, later_[0]);
        later_[0] = terms;
        next.part[part] = later_[kSteps] = spread<1>(pairs) + powers_[kSteps] * later_[kSteps];
      }
      return next;
    };
  }

 private:
  static constexpr int kWidth = kLanes<double>, kSteps = __builtin_ctz(kWidth);

  // s[W] from s[2^kStep].
  template <int kStep>
  RK_INLINE F64 spread(F64 sums) {
    if constexpr (kStep == kSteps) {
      return sums;
    } else {
      const F64 ahead = shuffle<later_lane<1 << kStep>>(sums, later_[kStep]);
      later_[kStep] = sums;
      return spread<kStep + 1>(sums + powers_[kStep] * ahead);
    }
  }

  double& carried_;
  F64 powers_[kSteps + 1];  // decay^(2^step)
  F64 later_[kSteps + 1];   // of the vector after this one: x, then s[2^step], and last `next`
};

struct Recurrence {
  double decay;
  double last;  // y just past the end of the row
};

template <class OfRow>
struct BackwardScan : NeedsNeighbours {
  OfRow of_row;

  template <class T>
  RK_INLINE TileScan<T> open(Tile<T, true> tile, Buffer<T>& buffer) const {
    const Recurrence recurrence = of_row(tile.row);
    if (tile.is_first) buffer.carried = recurrence.last;
    return {recurrence.decay, buffer.carried, tile.size()};
  }
};

// An operand that hands the formula a function, which it must call once: next(x) takes x[t] and
// returns y[t + 1]. of_row(row) returns the row's Recurrence.
template <class OfRow>
BackwardScan<OfRow> backward_scan(OfRow of_row) {
  return {{}, of_row};
}

}  // namespace
}  // namespace rk
