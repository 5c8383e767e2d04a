// One vector's worth of a tile. All loads and stores of per-token data go through here, so this is
// the only code that handles lanes without a token: in a hole of the mask, or past the tile's end.
#pragma once

#include "core/simd/lane_bits.h"
#include "core/simd/wide.h"

namespace rk {
namespace {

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
