// The exponential, its two relatives that stay accurate near 0, and the ratio of two probabilities.
#pragma once

#include "core/simd/simd.h"

namespace rk {
namespace {

// e^x = scale * (1 + reduced + reduced^2 * series), for x up to 88. Relative errors are below 5e-7
// in float32 (2e-6 for the remainder) and 1e-13 in float64. Below the normal range, -inf included,
// e^x is exactly 0. NaN stays NaN. A shortcut for small x would not pay: real log-ratios are
// heavy-tailed.
template <class V>
class Exp {
 public:
  RK_INLINE explicit Exp(V x) : x_(x), floored_(max(splat<V>(kSingle ? -88 : -709), x)) {
    // The addition rounds x / ln 2 to an integer and leaves it, biased, in the lowest bits.
    constexpr T kRounder = kSingle ? 0x1.8p23 + 127 : 0x1.8p52 + 1023;
    const V biased = floored_ * T(1.4426950408889634) + kRounder;
    const V n = biased - kRounder;
    scale_ = (V)((std::conditional_t<kSingle, U32, U64>)biased << (kSingle ? 23 : 52));
#if defined(__FMA__) || defined(__aarch64__)
    reduced_ = floored_ - n * T(0.6931471805599453);
#else
    // ln 2 in two parts, the first short enough for its product with n to be exact.
    reduced_ = floored_ - n * T(0.693145751953125) - n * T(1.4286068203094172e-6);
#endif
    square_ = reduced_ * reduced_;
    series_ = series(reduced_, square_);
  }

  RK_INLINE V value() const { return scale_ * (square_ * series_ + reduced_) + scale_; }

  // e^x - 1
  RK_INLINE V minus_one() const { return scale_ * square_ * series_ + linear(); }

  // e^x - 1 - x. Near 0, scale is 1 and the bracket cancels exactly.
  RK_INLINE V remainder() const { return scale_ * square_ * series_ + (linear() - x_); }

  // x, but finite where e^x is 0, so that their product is 0.
  RK_INLINE V floored() const { return floored_; }

 private:
  using T = Scalar<V>;
  static constexpr bool kSingle = sizeof(T) == 4;

  RK_INLINE V linear() const { return scale_ * reduced_ + (scale_ - 1); }

  // (e^r - 1 - r) / r^2 for |r| <= ln 2 / 2: a least-squares fit in float32, Taylor's in float64.
  static RK_INLINE V series(V r, [[maybe_unused]] V square) {
    if constexpr (kSingle) {
      // In pairs, because the loops that call this are bound by its latency.
      return (square * 0.00138938365f + (r * 0.00836315557f + 0.0416669432f)) * square +
             (r * 0.166665773f + 0.5f);
    } else {
      constexpr double kFactorials[] = {479001600, 39916800, 3628800, 362880, 40320, 5040,
                                        720,       120,      24,      6,      2};
      V sum = splat<V>(1 / 6227020800.0);
#pragma GCC unroll 11
      for (const double factorial : kFactorials) sum = sum * r + 1 / factorial;
      return sum;
    }
  }

  V x_, floored_, scale_, reduced_, square_, series_;
};

template <class V>
RK_INLINE V exp(V x) {
  return Exp<V>(x).value();
}

// Every log-ratio that goes into an exp is capped here, with no gradient past the cap.
constexpr double kMaxLogRatio = 20;

// e^x for a capped log-ratio x. The compiler drops the fields that a formula does not use.
template <class V>
struct Ratio {
  V value;
  V minus_one;  // e^x - 1
  V remainder;  // e^x - 1 - x
  Mask<V> under_cap;

  RK_INLINE V slope() const { return where(under_cap, value); }
};

template <class V>
RK_INLINE Ratio<V> ratio_of(V log_ratio) {
  const V cap = splat<V>(kMaxLogRatio);
  const Exp<V> e(min(cap, log_ratio));
  return {e.value(), e.minus_one(), e.remainder(), log_ratio <= cap};
}

}  // namespace
}  // namespace rk
