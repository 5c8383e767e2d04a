// A vector's lanes in float64, for the sums and scans that float32 would spoil.
#pragma once

#include "core/simd/simd.h"

namespace rk {
namespace {

// Its arithmetic takes another Wide or a double on either side.
template <class T>
struct Wide {
  static constexpr int kParts = kLanes<T> / kLanes<double>;
  F64 part[kParts];

  RK_INLINE Wide(double value = 0) : Wide(splat<F64>(value), splat<F64>(value)) {}
  RK_INLINE Wide(F64 low, [[maybe_unused]] F64 high) {
    part[0] = low;
    if constexpr (kParts == 2) part[1] = high;
  }
  RK_INLINE F64 low() const { return part[0]; }
  RK_INLINE F64 high() const { return part[kParts - 1]; }

  friend RK_INLINE Wide operator+(Wide a, Wide b) {
    return {a.low() + b.low(), a.high() + b.high()};
  }
  friend RK_INLINE Wide operator-(Wide a, Wide b) {
    return {a.low() - b.low(), a.high() - b.high()};
  }
  friend RK_INLINE Wide operator*(Wide a, Wide b) {
    return {a.low() * b.low(), a.high() * b.high()};
  }
  friend RK_INLINE Wide min(Wide a, Wide b) {
    return {min(a.low(), b.low()), min(a.high(), b.high())};
  }
  RK_INLINE void operator+=(Wide other) { *this = *this + other; }
};

template <class T>
RK_INLINE Wide<T> widen(Wide<T> x) {
  return x;
}

RK_INLINE Wide<double> widen(F64 x) { return {x, x}; }
RK_INLINE F64 narrow(Wide<double> x) { return x.part[0]; }

RK_INLINE Wide<float> widen(F32 x) {
#if defined(__AVX512F__)
  return {_mm512_cvtps_pd(_mm512_castps512_ps256(x)),
          _mm512_cvtps_pd(_mm512_extractf32x8_ps(x, 1))};
#elif defined(__AVX2__)
  return {_mm256_cvtps_pd(_mm256_castps256_ps128(x)), _mm256_cvtps_pd(_mm256_extractf128_ps(x, 1))};
#elif defined(__x86_64__)
  return {_mm_cvtps_pd(x), _mm_cvtps_pd(_mm_movehl_ps(x, x))};
#elif defined(__aarch64__)
  return {vcvt_f64_f32(vget_low_f32(x)), vcvt_high_f64_f32(x)};
#else
  return {F64{x[0], x[1]}, F64{x[2], x[3]}};
#endif
}

// widen(load(from)), but x86 converts faster from memory than from the top of a register.
RK_INLINE Wide<double> load_wide(const double* from) { return widen(load(from)); }
RK_INLINE Wide<float> load_wide(const float* from) {
#if defined(__AVX512F__)
  return {_mm512_cvtps_pd(_mm256_loadu_ps(from)), _mm512_cvtps_pd(_mm256_loadu_ps(from + 8))};
#elif defined(__AVX2__)
  return {_mm256_cvtps_pd(_mm_loadu_ps(from)), _mm256_cvtps_pd(_mm_loadu_ps(from + 4))};
#else
  return widen(load(from));
#endif
}

RK_INLINE F32 narrow(Wide<float> x) {
  const F64 low = x.part[0], high = x.part[1];
#if defined(__AVX512F__)
  return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(low)), _mm512_cvtpd_ps(high), 1);
#elif defined(__AVX2__)
  return _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low));
#elif defined(__x86_64__)
  return _mm_movelh_ps(_mm_cvtpd_ps(low), _mm_cvtpd_ps(high));
#elif defined(__aarch64__)
  return vcvt_high_f32_f64(vcvt_f32_f64(low), high);
#else
  return F32{float(low[0]), float(low[1]), float(high[0]), float(high[1])};
#endif
}

// store(to, narrow(x)), without joining the halves in a register.
RK_INLINE void store_narrow(double* to, Wide<double> x) { store(to, narrow(x)); }
RK_INLINE void store_narrow(float* to, Wide<float> x) {
#if RK_VECTOR_BYTES == 32
  _mm_storeu_ps(to, _mm256_cvtpd_ps(x.part[0]));
  _mm_storeu_ps(to + 4, _mm256_cvtpd_ps(x.part[1]));
#else
  store(to, narrow(x));
#endif
}

RK_INLINE void store_wide(double* to, Wide<double> x) { store(to, x.low()); }
RK_INLINE void store_wide(double* to, Wide<float> x) {
  store(to, x.low());
  store(to + kLanes<double>, x.high());
}

// One vector with the same sum.
template <class T>
RK_INLINE F64 fold_parts(Wide<T> x) {
  return Wide<T>::kParts == 2 ? x.low() + x.high() : x.low();
}

// The sum of the lanes.
template <class T>
RK_INLINE double total(Wide<T> x) {
  return fold_lanes(fold_parts(x), [](F64 a, F64 b) { return a + b; })[0];
}
RK_INLINE double total(F32 x) { return total(widen(x)); }
RK_INLINE double total(F64 x) { return total(widen(x)); }

}  // namespace
}  // namespace rk
