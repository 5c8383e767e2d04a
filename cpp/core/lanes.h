// One vector's worth of a tile: the loads and stores that a kernel's rule is written with.
#pragma once

#include "core/types.h"
#include "core/wide.h"

namespace rk {
namespace {

// Hardware prefetchers fall behind a loop that computes, and stop at page boundaries. Wider
// vectors get there sooner, so they must ask earlier.
constexpr int kPrefetchBytes = RK_VECTOR_BYTES == 64 ? 4096 : 1024;

RK_INLINE void prefetch(const void* near, int bytes_ahead) {
  __builtin_prefetch(
      reinterpret_cast<const void*>(reinterpret_cast<std::intptr_t>(near) + bytes_ahead));
}

// Lanes past the tile's end load as 0 and are never stored.
template <class T, bool kFull>
struct Lanes {
  Index at;
  int count;
  int bytes_ahead;  // negative when going backwards
  Vec<T>& poison;

  // Notes NaN and infinity now, before a cap or a clip can swallow them.
  RK_INLINE Vec<T> checked(Vec<T> x) const {
    poison += x * T{0};
    return x;
  }

  RK_INLINE Vec<T> load(const T* from) const { return checked(load_unchecked(from)); }

  // One check serves both: if either is not finite, nor is their difference.
  RK_INLINE Vec<T> difference(const T* a, const T* b) const {
    return checked(load_unchecked(a) - load_unchecked(b));
  }

  RK_INLINE Wide<T> load_wide(const T* from) const {
    load(from);
    return reload_wide(from);
  }

  RK_INLINE Vec<T> load_unchecked(const T* from) const {
    prefetch(from + at, bytes_ahead);
    return reload(from);
  }

  // For what this tile has already loaded or stored.
  RK_INLINE Vec<T> reload(const T* from) const {
    return kFull ? rk::load(from + at) : load_first(from + at, count);
  }

  RK_INLINE Wide<T> reload_wide(const T* from) const {
    return kFull ? rk::load_wide(from + at) : widen(reload(from));
  }

  RK_INLINE void store(T* to, Wide<T> x) const {
    if constexpr (!kFull) return store(to, narrow(x));
    prefetch(to + at, bytes_ahead);
    store_narrow(to + at, x);
  }

  RK_INLINE void store(T* to, Vec<T> x) const {
    prefetch(to + at, bytes_ahead);
    kFull ? rk::store(to + at, x) : store_first(to + at, x, count);
  }

  // To a tile's scratch, which has room for every lane.
  RK_INLINE void keep(T* scratch, Vec<T> x) const { rk::store(scratch + at, x); }

  // To and from a WideBuffer, which has room for every lane.
  RK_INLINE void keep_wide(double* buffer, Wide<T> x) const {
    for (int i = 0; i < x.kParts; ++i) rk::store(buffer + at + i * kLanes<double>, x.part[i]);
  }
  RK_INLINE Wide<T> kept_wide(const double* buffer) const {
    Wide<T> x;
    for (int i = 0; i < x.kParts; ++i) x.part[i] = rk::load(buffer + at + i * kLanes<double>);
    return x;
  }

  // x, with `other` in the lanes past the end.
  RK_INLINE Vec<T> fill(Vec<T> x, T other) const {
    return kFull ? x : first_lanes<Vec<T>>(count) ? x : splat<Vec<T>>(other);
  }
};

}  // namespace
}  // namespace rk
