// Runs of any storage type to and from the type that a kernel computes in.
#pragma once

#include "core/runtime/types.h"
#include "core/simd/lanes.h"

namespace rk {
namespace {

template <class T>
constexpr Dtype kDtype = sizeof(T) == 8 ? Dtype::kFloat64 : Dtype::kFloat32;

using Halves = VectorOf<std::uint16_t, RK_VECTOR_BYTES / 2>::type;

RK_INLINE U32 extend(Halves x) {
#if defined(__AVX512F__)
  return (U32)_mm512_cvtepu16_epi32((__m256i)x);
#elif defined(__AVX2__)
  return (U32)_mm256_cvtepu16_epi32((__m128i)x);
#elif defined(__aarch64__)
  return vmovl_u16(x);
#else
  return __builtin_convertvector(x, U32);
#endif
}

// Encoding rounds to the nearest value, ties to even.
struct Bfloat16 {
  static RK_INLINE F32 decode(Halves x) { return (F32)(extend(x) << 16); }
  static RK_INLINE Halves encode(F32 x) {
    const U32 bits = (U32)x;
    const U32 rounded = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
    return __builtin_convertvector(x == x ? rounded : U32{} + 0x7fc0, Halves);
  }
};

struct Float16 {
#if defined(__AVX512F__)
  static RK_INLINE F32 decode(Halves x) { return _mm512_cvtph_ps((__m256i)x); }
  static RK_INLINE Halves encode(F32 x) { return (Halves)_mm512_cvtps_ph(x, 0); }
#elif defined(__AVX2__)
  static RK_INLINE F32 decode(Halves x) { return _mm256_cvtph_ps((__m128i)x); }
  static RK_INLINE Halves encode(F32 x) { return (Halves)_mm256_cvtps_ph(x, 0); }
#elif defined(__aarch64__)
  static RK_INLINE F32 decode(Halves x) { return vcvt_f32_f16(vreinterpret_f16_u16(x)); }
  static RK_INLINE Halves encode(F32 x) { return vreinterpret_u16_f16(vcvt_f16_f32(x)); }
#else
  static constexpr std::uint32_t kRebias = (127 - 15) << 23;

  static RK_INLINE F32 decode(Halves x) {
    const U32 bits = extend(x);
    const I32 size = (I32)(bits & 0x7fff);
    const U32 normal = ((U32)size << 13) + kRebias;
    const U32 tiny = (U32)(__builtin_convertvector(size, F32) * 0x1p-24f);
    const U32 result = size < 0x400 ? tiny : size < 0x7c00 ? normal : normal + kRebias;
    return (F32)(result | (bits & 0x8000) << 16);
  }
  static RK_INLINE Halves encode(F32 x) {
    const F32 size = abs(x);
    const U32 bits = (U32)size;
    const U32 normal = (bits - kRebias + 0xfff + ((bits >> 13) & 1)) >> 13;
    // Floats near 1/2 are spaced like subnormal halves, so the addition does the rounding.
    const U32 tiny = (U32)(size + 0.5f) - (U32)splat<F32>(0.5);
    const U32 beyond = x == x ? U32{} + 0x7c00 : U32{} + 0x7e00;
    const U32 result = size < 0x1p-14f ? tiny : size < 0x1p16f ? normal : beyond;
    return __builtin_convertvector(result | ((U32)x >> 16 & 0x8000), Halves);
  }
#endif
};

template <class Half, class T>
RK_INLINE void decode_halves(const char* from, Index count, T* to, int bytes_ahead) {
  const auto decode_vector = [&](Index at) RK_LAMBDA {
    Halves halves;
    __builtin_memcpy(&halves, from + 2 * at, sizeof halves);
    const F32 x = Half::decode(halves);
    if constexpr (sizeof(T) == 4) {
      store(to + at, x);
    } else {
      store_wide(to + at, widen(x));
    }
  };
  constexpr int kLine = 32;
  Index at = 0;
  for (; at + kLine <= count; at += kLine) {
    prefetch(from + 2 * at, bytes_ahead);
    for (int step = 0; step < kLine; step += kLanes<float>) decode_vector(at + step);
  }
  for (; at + kLanes<float> <= count; at += kLanes<float>) decode_vector(at);
  if (at == count) return;
  Halves rest{};
  __builtin_memcpy(&rest, from + 2 * at, 2 * (count - at));
  const F32 x = Half::decode(rest);
  for (int lane = 0; at < count; ++at, ++lane) to[at] = x[lane];
}

template <class Half, class T>
RK_INLINE void encode_halves(const T* from, Index count, char* to) {
  Index at = 0;
  if constexpr (sizeof(T) == 4) {
    for (; at + kLanes<float> <= count; at += kLanes<float>) {
      const Halves halves = Half::encode(load(from + at));
      __builtin_memcpy(to + 2 * at, &halves, sizeof halves);
    }
  }
  for (; at < count; ++at) {
    const std::uint16_t half = Half::encode(splat<F32>(from[at]))[0];
    __builtin_memcpy(to + 2 * at, &half, sizeof half);
  }
}

template <class From, class To>
RK_INLINE void cast_run(const void* from, Index count, void* to) {
  const From* __restrict source = static_cast<const From*>(from);
  To* __restrict target = static_cast<To*>(to);
  for (Index at = 0; at < count; ++at) target[at] = static_cast<To>(source[at]);
}

// Also prefetches the memory that lies `bytes_ahead` of what it reads.
template <class T>
RK_NOINLINE void decode_ahead(Dtype dtype, const char* from, Index count, T* to, int bytes_ahead) {
  switch (dtype) {
    case Dtype::kFloat64:
      return cast_run<double, T>(from, count, to);
    case Dtype::kFloat32:
      return cast_run<float, T>(from, count, to);
    case Dtype::kBfloat16:
      return decode_halves<Bfloat16>(from, count, to, bytes_ahead);
    case Dtype::kFloat16:
      return decode_halves<Float16>(from, count, to, bytes_ahead);
    case Dtype::kInt8:
      return cast_run<std::int8_t, T>(from, count, to);
    case Dtype::kUint8:
      return cast_run<std::uint8_t, T>(from, count, to);
    case Dtype::kInt16:
      return cast_run<std::int16_t, T>(from, count, to);
    case Dtype::kUint16:
      return cast_run<std::uint16_t, T>(from, count, to);
    case Dtype::kInt32:
      return cast_run<std::int32_t, T>(from, count, to);
    case Dtype::kUint32:
      return cast_run<std::uint32_t, T>(from, count, to);
    case Dtype::kInt64:
      return cast_run<std::int64_t, T>(from, count, to);
    case Dtype::kUint64:
      return cast_run<std::uint64_t, T>(from, count, to);
  }
}

template <class T>
void decode(Run from, Index count, T* to) {
  decode_ahead(from.dtype, from.data, count, to, 0);
}

// `dtype` is one of the four float types.
template <class T>
RK_NOINLINE void encode(Dtype dtype, const T* from, Index count, char* to) {
  if (dtype == Dtype::kFloat64) return cast_run<T, double>(from, count, to);
  if (dtype == Dtype::kFloat32) return cast_run<T, float>(from, count, to);
  if (dtype == Dtype::kBfloat16) return encode_halves<Bfloat16>(from, count, to);
  encode_halves<Float16>(from, count, to);
}

}  // namespace
}  // namespace rk
