// The logarithm, for arguments whose distance from 1 is known more accurately than they are.
#pragma once

#include "core/simd/simd.h"

namespace rk {
namespace {

// log x, for a normal x above 0, given also x - 1. Relative errors are below 4e-7 in float32 and
// 1e-14 in float64.
template <class V>
RK_INLINE V log(V x, V x_minus_one) {
  using T = Scalar<V>;
  constexpr bool kSingle = sizeof(T) == 4;
  using Bits = std::conditional_t<kSingle, U32, U64>;
  constexpr int kFractionBits = kSingle ? 23 : 52;
  constexpr T kBias = kSingle ? 127 : 1023, kShifter = kSingle ? 0x1p23 : 0x1p52;

  // x = 2^n * f, with f between the square roots of 1/2 and 2.
  const Bits one = (Bits)splat<V>(1);
  const Bits biased = ((Bits)x + (one - (Bits)splat<V>(0.7071067811865476))) >> kFractionBits;
  const V f = (V)((Bits)x + one - (biased << kFractionBits));
  const V n = (V)(biased | (Bits)splat<V>(kShifter)) - (kShifter + kBias);

  // log f = 2 * atanh(s), whose series has only odd powers.
  const V r = n == 0 ? x_minus_one : f - 1;
  const V s = r / (r + 2), square = s * s;
  constexpr int kLastPower = kSingle ? 7 : 19;
  V sum = splat<V>(2.0 / kLastPower);
#pragma GCC unroll 9
  for (int power = kLastPower - 2; power > 0; power -= 2) sum = sum * square + T(2.0 / power);
  return sum * s + n * T(0.6931471805599453);
}

}  // namespace
}  // namespace rk
