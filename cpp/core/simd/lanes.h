// One vector's worth of a tile. All loads and stores of per-token data go through here, so this is
// the only code that handles lanes without a token: in a hole of the mask, or past the tile's end.
// A set of lanes is given as bits: bit i stands for lane i.
#pragma once

#include "core/simd/simd.h"
#include "core/simd/wide.h"

namespace rk {
namespace {

#if defined(__AVX512F__)
// g++ 12 may spill a comparison's mask as one byte and load it back as four, with whatever lay
// beside it. Hiding where the mask came from makes it widen the mask properly.
template <class Bits>
RK_INLINE std::uint64_t widen_mask(Bits bits) {
  asm("" : "+k"(bits));
  return bits;
}
#endif

// The lanes in which a equals b. E is an unsigned integer.
template <class E>
RK_INLINE std::uint64_t equal_lanes(Vec<E> a, Vec<E> b) {
#if defined(__AVX512F__)
  if constexpr (sizeof(E) == 1) return _mm512_cmpeq_epi8_mask((__m512i)a, (__m512i)b);
  if constexpr (sizeof(E) == 2) return widen_mask(_mm512_cmpeq_epi16_mask((__m512i)a, (__m512i)b));
  if constexpr (sizeof(E) == 4) return widen_mask(_mm512_cmpeq_epi32_mask((__m512i)a, (__m512i)b));
  return widen_mask(_mm512_cmpeq_epi64_mask((__m512i)a, (__m512i)b));
#elif defined(__AVX2__)
  const auto equal = (__m256i)(a == b);
  if constexpr (sizeof(E) == 1) return static_cast<unsigned>(_mm256_movemask_epi8(equal));
  if constexpr (sizeof(E) == 4) return _mm256_movemask_ps((__m256)equal);
  if constexpr (sizeof(E) == 8) return _mm256_movemask_pd((__m256d)equal);
  return _mm_movemask_epi8(
      _mm_packs_epi16(_mm256_castsi256_si128(equal), _mm256_extracti128_si256(equal, 1)));
#else
  // One multiplication gathers the lowest bit of each lane of a word in the word's top byte.
  constexpr int kPerWord = 8 / sizeof(E);
  std::uint64_t gather = 0;
  for (int lane = 0; lane < kPerWord; ++lane) gather |= 1ull << (56 + lane - lane * 8 * sizeof(E));
  const auto words = (U64)((a == b) & 1);
  return (words[0] * gather >> 56) | (words[1] * gather >> 56) << kPerWord;
#endif
}

// The lanes in which a comparison of Vec<T> is true.
template <class T>
RK_INLINE unsigned true_lanes(Mask<Vec<T>> mask) {
  using E = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  return static_cast<unsigned>(equal_lanes<E>((Vec<E>)mask, ~Vec<E>{}));
}

#if !defined(__AVX512F__)
// A vector has at most eight floats here, so a table of all sets of lanes is small.
template <class T>
struct LaneTables {
  static constexpr int kWords = RK_VECTOR_BYTES / 4, kWordsPerLane = sizeof(T) / 4;
  // For each set and each 32-bit word of a result: the word that it comes from, or -1 for none.
  std::int8_t compress[1 << kLanes<T>][kWords] = {}, expand[1 << kLanes<T>][kWords] = {};
  alignas(RK_VECTOR_BYTES) std::int32_t masks[1 << kLanes<T>][kWords] = {};

  constexpr LaneTables() {
    for (int bits = 0; bits < 1 << kLanes<T>; ++bits) {
      for (int word = 0, taken = 0; word < kWords; ++word) {
        const bool is_set = bits >> (word / kWordsPerLane) & 1;
        masks[bits][word] = -is_set;
        expand[bits][word] = static_cast<std::int8_t>(is_set ? taken : -1);
        if (is_set) compress[bits][taken++] = static_cast<std::int8_t>(word);
      }
    }
  }
};

template <class T>
constexpr LaneTables<T> kLaneTables;

template <class T>
RK_INLINE Mask<Vec<T>> lane_mask(unsigned bits) {
  return (Mask<Vec<T>>)load(kLaneTables<T>.masks[bits]);
}

template <class V>
RK_INLINE V permute_words(V x, const std::int8_t* sources) {
#if defined(__AVX2__)
  const __m256i order = _mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i*)sources));
  return (V)_mm256_permutevar8x32_ps((__m256)x, order);
#else
  const auto words = (U32)x;
  return (V)U32{words[sources[0] & 3], words[sources[1] & 3], words[sources[2] & 3],
                words[sources[3] & 3]};
#endif
}
#endif

// x in the set's lanes, and 0 in the others.
template <class V>
RK_INLINE V keep_lanes(unsigned bits, V x) {
#if defined(__AVX512F__)
  if constexpr (sizeof(Scalar<V>) == 4) return (V)_mm512_maskz_mov_ps(bits, (__m512)x);
  return (V)_mm512_maskz_mov_pd(bits, (__m512d)x);
#else
  return where(lane_mask<Scalar<V>>(bits), x);
#endif
}

// The set's lanes, moved to the front. The lanes after them hold anything.
template <class V>
RK_INLINE V compress(unsigned bits, V x) {
#if defined(__AVX512F__)
  if constexpr (sizeof(Scalar<V>) == 4) {
    return (V)_mm512_mask_compress_ps((__m512)x, bits, (__m512)x);
  }
  return (V)_mm512_mask_compress_pd((__m512d)x, bits, (__m512d)x);
#else
  return permute_words(x, kLaneTables<Scalar<V>>.compress[bits]);
#endif
}

// The inverse: the front lanes, moved to the set's, with 0 in the others.
template <class V>
RK_INLINE V expand(unsigned bits, V x) {
#if defined(__AVX512F__)
  if constexpr (sizeof(Scalar<V>) == 4) return (V)_mm512_maskz_expand_ps(bits, (__m512)x);
  return (V)_mm512_maskz_expand_pd(bits, (__m512d)x);
#else
  return keep_lanes(bits, permute_words(x, kLaneTables<Scalar<V>>.expand[bits]));
#endif
}

// Hardware prefetchers fall behind a loop that computes, and stop at page boundaries. Wider vectors
// go through memory faster, so they prefetch further ahead.
constexpr int kPrefetchBytes = RK_VECTOR_BYTES == 64 ? 4096 : 1024;

RK_INLINE void prefetch(const void* near, int bytes_ahead) {
  __builtin_prefetch(
      reinterpret_cast<const void*>(reinterpret_cast<std::intptr_t>(near) + bytes_ahead));
}

// Folds the values that one vector of tokens must check into one, which is finite if they all are.
// It subtracts them, because most formulas start with that difference and so get it for free. If
// the difference overflows, the alarm is false, and the bindings find nothing to refuse.
template <class T>
struct Checked {
  Vec<T> folded{};
  bool is_empty = true;

  RK_INLINE void add(Vec<T> x) {
    folded = is_empty ? x : folded - x;
    is_empty = false;
  }
};

// Which lanes of a vector hold valid tokens.
enum class Fill {
  kFull,   // all
  kHoles,  // any of them. The others load whatever is there, and are stored as 0
  kTail,   // as kHoles, but the tile may end here. Lanes past it load as 0, and are never stored
};

template <class T, Fill kFill>
struct Lanes {
  static constexpr bool kFull = kFill == Fill::kFull, kTail = kFill == Fill::kTail;

  Index at;         // the first lane's place in the tile
  int count;        // the lanes inside the tile
  unsigned valid;   // a bit for each lane that holds a valid token
  int bytes_ahead;  // to prefetch; negative when going backwards
  Checked<T>& checked;

  // Notes NaN and infinity now, before a cap or a clip can swallow them.
  RK_INLINE void check(Vec<T> x) const { checked.add(x); }

  RK_INLINE Vec<T> load(const T* from) const {
    prefetch(from, bytes_ahead);
    return reload(from);
  }

  // Without a prefetch, for what is already in the cache.
  RK_INLINE Vec<T> reload(const T* from) const {
    return kTail ? load_first(from, count) : rk::load(from);
  }

  RK_INLINE Wide<T> load_wide(const T* from) const {
    return kTail ? widen(load_first(from, count)) : rk::load_wide(from);
  }

  RK_INLINE void store(T* to, Vec<T> x) const {
    prefetch(to, bytes_ahead);
    kTail ? store_first(to, tokens_only(x), count) : rk::store(to, tokens_only(x));
  }

  RK_INLINE void store(T* to, Wide<T> x) const {
    if constexpr (!kFull) return store(to, narrow(x));
    prefetch(to, bytes_ahead);
    store_narrow(to, x);
  }

  // x in the lanes that hold a token, and `other` in the rest.
  RK_INLINE Vec<T> tokens_or(Vec<T> x, T other) const {
    return kFull ? x : tokens_only(splat<Vec<T>>(1)) != 0 ? x : splat<Vec<T>>(other);
  }

  // x in the lanes that hold a token, and 0 in the rest, whatever a formula made of them.
  RK_INLINE Vec<T> tokens_only(Vec<T> x) const { return kFull ? x : keep_lanes(valid, x); }

  RK_INLINE Wide<T> tokens_only(Wide<T> x) const {
    if constexpr (kFull) return x;
    constexpr int kHalf = kLanes<double>;
    return {keep_lanes(valid & ((1u << kHalf) - 1), x.low()), keep_lanes(valid >> kHalf, x.high())};
  }
};

}  // namespace
}  // namespace rk
