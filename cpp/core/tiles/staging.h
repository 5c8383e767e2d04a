// Copies between a window and a buffer in L1, for data that cannot be used where it lies: it has
// another type, or holes that a scan must not see.
#pragma once

#include "core/simd/convert.h"
#include "core/tiles/window.h"

namespace rk {
namespace {

// Converts a window's tokens to T. With `holes`, only the valid ones are kept.
template <class T>
RK_NOINLINE void stage_input(Run from, int span, const ValidBits* holes, int direction, T* buffer) {
  const T* source = reinterpret_cast<const T*>(from.data);
  // The vector loop will only prefetch the buffer, so the next tile is prefetched here.
  if (from.dtype != kDtype<T>) {
    decode_ahead(from.dtype, from.data, span, buffer, direction * kTileSize * from.item_size);
    source = buffer;
  }
  for (int at = 0; holes && at < span; at += kLanes<T>) {
    const unsigned bits = holes->of_vector<T>(at);
    prefetch(source + at, direction * kTileSize * int{sizeof(T)});
    const int rest = span - at;
    store(buffer,
          compress(bits, rest < kLanes<T> ? load_first(source + at, rest) : load(source + at)));
    buffer += __builtin_popcount(bits);
  }
}

// The inverse. Holes become zeros.
template <class T>
RK_NOINLINE void unstage_output(const T* buffer, int span, const ValidBits* holes, Dtype dtype,
                                char* to) {
  if (!holes) return encode(dtype, buffer, span, to);
  alignas(64) T spread[kTileSize];
  T* const target = dtype == kDtype<T> ? reinterpret_cast<T*>(to) : spread;
  for (int at = 0; at < span; at += kLanes<T>) {
    const unsigned bits = holes->of_vector<T>(at);
    prefetch(target + at, -kTileSize * int{sizeof(T)});  // a scan goes backwards
    const Vec<T> x = expand(bits, load(buffer));
    span - at < kLanes<T> ? store_first(target + at, x, span - at) : store(target + at, x);
    buffer += __builtin_popcount(bits);
  }
  if (target == spread) encode(dtype, spread, span, to);
}

}  // namespace
}  // namespace rk
