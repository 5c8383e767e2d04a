// A target for one bool per token, from a formula's comparison.
#pragma once

#include "core/targets/targets.h"

namespace rk {
namespace {

// For each set of eight bits, eight bools.
struct FlagBytes {
  std::uint64_t of[256] = {};

  constexpr FlagBytes() {
    for (int bits = 0; bits < 256; ++bits) {
      for (int bit = 0; bit < 8; ++bit) of[bits] |= std::uint64_t(bits >> bit & 1) << 8 * bit;
    }
  }
};

constexpr FlagBytes kFlagBytes;

struct StoreFlags : Store<false> {
  template <class T>
  struct Writer {
    char* flags;

    template <class Lanes>
    RK_INLINE void write(Lanes lanes, Mask<Vec<T>> is_set) {
      const unsigned bits = true_lanes<T>(is_set) & lanes.valid;
      char* const to = flags + lanes.at;
      if constexpr (Lanes::kTail) {
        for (int lane = 0; lane < lanes.count; ++lane) to[lane] = bits >> lane & 1;
      } else {
        prefetch(to, lanes.bytes_ahead / int{sizeof(T)});
        constexpr int kStep = kLanes<T> < 8 ? kLanes<T> : 8;
        for (int lane = 0; lane < kLanes<T>; lane += kStep) {
          __builtin_memcpy(to + lane, &kFlagBytes.of[bits >> lane & 255], kStep);
        }
      }
    }
    RK_INLINE Nothing close() const { return {}; }
  };

  // Forwards only: those tiles are never squeezed.
  template <class T>
  RK_INLINE Writer<T> open(Tile<T, false> tile, Buffer<T>&) const {
    return {output.at(tile.row, tile.window.start)};
  }

  // Takes back a row's flags. For the function of row_sums(), which runs after they are stored.
  RK_INLINE void clear(const Rows& rows, Index row) const {
    output.clear(row, rows.origin(row), rows.length(row));
  }
};

inline StoreFlags flags(FlagOutput output) { return {{{}, output}}; }

}  // namespace
}  // namespace rk
