// The backward recurrence y[t] = x[t] + decay * y[t + 1], a vector at a time, in float64.
#pragma once

#include "core/wide.h"

namespace rk {
namespace {

template <class T>
class BackwardScan {
 public:
  // `last` is y just past the end of the row.
  RK_INLINE BackwardScan(double decay, double last) : carry_(splat<F64>(last)) {
    double power[kWidth + 1] = {1};
    for (int i = 1; i <= kWidth; ++i) power[i] = power[i - 1] * decay;
    double from_carry[kWidth], from_half[kSteps][kWidth];
    for (int lane = 0; lane < kWidth; ++lane) {
      from_carry[lane] = power[kWidth - lane];
      for (int step = 0; step < kSteps; ++step) {
        const int half = 1 << step;
        from_half[step][lane] = lane & half ? 0 : power[half - lane % half];
      }
    }
    for (int step = 0; step < kSteps; ++step) from_half_[step] = load(from_half[step]);
    from_carry_ = load(from_carry);
    across_ = splat<F64>(power[kWidth]);
  }

  // Takes the `count` tokens before those seen so far, with zeros after them, and returns y[t + 1].
  RK_INLINE Wide<T> following(Wide<T> x, int count) {
    if (count < kLanes<T>) {
      x += Wide<T>::one_lane(count, carry_[0]);
      carry_ = F64{};
    }
    Wide<T> next;
    for (int i = Wide<T>::kParts - 1; i >= 0; --i) {
      // The vector is scanned as if nothing followed it, so that the only dependence on the
      // previous vector is one multiply-add.
      const F64 alone = scan_lanes<0>(x.part[i]);
      const F64 y = alone + from_carry_ * carry_;
      const F64 carry = shuffle<first_lane>(alone, alone) + across_ * carry_;
      next.part[i] = shuffle<next_lane>(y, carry_);
      carry_ = carry;
    }
    return next;
  }

 private:
  static constexpr int kWidth = kLanes<double>;
  static constexpr int kSteps = __builtin_ctz(kWidth);

  static constexpr int first_lane(int) { return 0; }
  static constexpr int next_lane(int lane) { return lane + 1; }
  template <int kHalf>
  static constexpr int start_of_upper_half(int lane) {
    return (lane | kHalf) & ~(kHalf - 1);
  }

  // Each step joins neighbouring blocks of 2^step scanned lanes.
  template <int kStep>
  RK_INLINE F64 scan_lanes(F64 x) const {
    if constexpr (kStep == kSteps) {
      return x;
    } else {
      const F64 upper = shuffle<start_of_upper_half<1 << kStep>>(x, x);
      return scan_lanes<kStep + 1>(x + from_half_[kStep] * upper);
    }
  }

  F64 carry_, across_, from_carry_, from_half_[kSteps];
};

}  // namespace
}  // namespace rk
