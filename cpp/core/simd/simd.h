// Vectors of the widest size that this translation unit is compiled for: compiler vector
// extensions, with intrinsics only where compilers do badly without them, so the build needs no
// SIMD library. All that is compiled per instruction set lives in an anonymous namespace, so the
// linker can never mix two builds.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#if defined(__x86_64__)
// g++ 12 warns about the deliberately undefined vectors inside its own AVX-512 header.
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "core/runtime/types.h"

#if defined(__AVX512F__)
#define RK_VECTOR_BYTES 64
#define RK_X86(name) _mm512_##name
#elif defined(__AVX2__)
#define RK_VECTOR_BYTES 32
#define RK_X86(name) _mm256_##name
#else
#define RK_VECTOR_BYTES 16
#if defined(__x86_64__)
#define RK_X86(name) _mm_##name
#endif
#endif

namespace rk {
namespace {

template <class T, int kBytes = RK_VECTOR_BYTES>
struct VectorOf {
  typedef T type __attribute__((vector_size(kBytes)));
};

template <class T>
using Vec = typename VectorOf<T>::type;
using F32 = Vec<float>;
using F64 = Vec<double>;
using I32 = Vec<std::int32_t>;
using U32 = Vec<std::uint32_t>;
using U64 = Vec<std::uint64_t>;

template <class T>
constexpr int kLanes = RK_VECTOR_BYTES / sizeof(T);

// The element type of a vector, and the type of its comparisons: all ones in a lane that is true.
template <class V>
using Scalar = std::decay_t<decltype(V{}[0])>;
template <class V>
using Mask = decltype(V{} < V{});

template <class V>
RK_INLINE V splat(double value) {
  return static_cast<Scalar<V>>(value) - V{};
}

// How far past the end of its data a loop over whole vectors may reach.
constexpr int kSlack = 32;

// True in the first `count` lanes, for any count from -kSlack to kSlack.
template <class V>
RK_INLINE Mask<V> first_lanes(std::int64_t count) {
  struct Ramp {
    alignas(64) Scalar<Mask<V>> lanes[3 * kSlack] = {};
    constexpr Ramp() {
      for (int lane = 0; lane < kSlack; ++lane) lanes[lane] = -1;
    }
  };
  static constexpr Ramp kRamp;
  Mask<V> mask;
  __builtin_memcpy(&mask, kRamp.lanes + kSlack - count, sizeof mask);
  return mask;
}

// x where the mask is true, else 0.
template <class V>
RK_INLINE V where(Mask<V> mask, V x) {
  return (V)((Mask<V>)x & mask);
}

// True in one lane, or in none if `lane` is outside the vector. -kSlack <= lane < kSlack.
template <class V>
RK_INLINE Mask<V> only_lane(std::int64_t lane) {
  return first_lanes<V>(lane + 1) & ~first_lanes<V>(lane);
}

// `value` in that lane, and 0 in the others.
template <class V>
RK_INLINE V in_lane(std::int64_t lane, double value) {
  return where(only_lane<V>(lane), splat<V>(value));
}

template <class V>
RK_INLINE V abs(V x) {
  return (V)((Mask<V>)x & ~(Mask<V>)(-V{}));
}

// min and max return NaN if b is NaN; a NaN in `a` may be dropped.
#if defined(RK_X86)
RK_INLINE F32 min(F32 a, F32 b) { return RK_X86(min_ps)(a, b); }
RK_INLINE F64 min(F64 a, F64 b) { return RK_X86(min_pd)(a, b); }
RK_INLINE F32 max(F32 a, F32 b) { return RK_X86(max_ps)(a, b); }
RK_INLINE F64 max(F64 a, F64 b) { return RK_X86(max_pd)(a, b); }
#elif defined(__aarch64__)
RK_INLINE F32 min(F32 a, F32 b) { return vminq_f32(a, b); }
RK_INLINE F64 min(F64 a, F64 b) { return vminq_f64(a, b); }
RK_INLINE F32 max(F32 a, F32 b) { return vmaxq_f32(a, b); }
RK_INLINE F64 max(F64 a, F64 b) { return vmaxq_f64(a, b); }
#else
template <class V>
RK_INLINE V min(V a, V b) {
  return a < b ? a : b;
}
template <class V>
RK_INLINE V max(V a, V b) {
  return a > b ? a : b;
}
#endif

template <class V>
RK_INLINE V clamp(V x, V low, V high) {
  return min(high, max(low, x));
}

// Whether any bit is set.
template <class V>
RK_INLINE bool any(V bits) {
#if defined(__AVX512F__)
  return _mm512_test_epi64_mask((__m512i)bits, (__m512i)bits) != 0;
#elif defined(__AVX2__)
  return !_mm256_testz_si256((__m256i)bits, (__m256i)bits);
#else
  return (((U64)bits)[0] | ((U64)bits)[1]) != 0;
#endif
}

template <class T>
RK_INLINE Vec<T> load(const T* from) {
  typedef T Unaligned __attribute__((vector_size(RK_VECTOR_BYTES), aligned(sizeof(T))));
  return *reinterpret_cast<const Unaligned*>(from);
}

template <class T>
RK_INLINE void store(T* to, Vec<T> x) {
  typedef T Unaligned __attribute__((vector_size(RK_VECTOR_BYTES), aligned(sizeof(T))));
  *reinterpret_cast<Unaligned*>(to) = x;
}

// The first `count` elements, then zeros. Memory past them is not touched.
template <class T>
RK_INLINE Vec<T> load_first(const T* from, int count) {
#if defined(__AVX512F__)
  return (Vec<T>)_mm512_maskz_loadu_epi32((1u << (count * sizeof(T) / 4)) - 1, from);
#elif defined(__AVX2__)
  return (Vec<T>)_mm256_maskload_ps(reinterpret_cast<const float*>(from),
                                    (__m256i)first_lanes<Vec<T>>(count));
#else
  Vec<T> x{};
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    if (lane < count) x[lane] = from[lane];
  }
  return x;
#endif
}

template <class T>
RK_INLINE void store_first(T* to, Vec<T> x, int count) {
#if defined(__AVX512F__)
  _mm512_mask_storeu_epi32(to, (1u << (count * sizeof(T) / 4)) - 1, (__m512i)x);
#elif defined(__AVX2__)
  _mm256_maskstore_ps(reinterpret_cast<float*>(to), (__m256i)first_lanes<Vec<T>>(count), (__m256)x);
#else
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    if (lane < count) to[lane] = x[lane];
  }
#endif
}

template <int (*kSource)(int), class V, int... kLane>
RK_INLINE V shuffle(V a, V b, std::integer_sequence<int, kLane...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, kSource(kLane)...);
#else
  return __builtin_shuffle(a, b, Mask<V>{kSource(kLane)...});
#endif
}

// Lane i of the result is lane kSource(i) of a and b laid end to end.
template <int (*kSource)(int), class V>
RK_INLINE V shuffle(V a, V b) {
  return shuffle<kSource>(a, b, std::make_integer_sequence<int, kLanes<Scalar<V>>>{});
}

template <int kDistance>
constexpr int partner_lane(int lane) {
  return lane ^ kDistance;
}

// Folds the lanes pairwise; every lane of the result holds the whole.
template <class V, class Combine, int kDistance = kLanes<Scalar<V>> / 2>
RK_INLINE V fold_lanes(V x, Combine combine) {
  if constexpr (kDistance == 0) {
    return x;
  } else {
    return fold_lanes<V, Combine, kDistance / 2>(combine(x, shuffle<partner_lane<kDistance>>(x, x)),
                                                 combine);
  }
}

}  // namespace
}  // namespace rk
