// Cuts rows into tiles.
#pragma once

#include "core/tiles/tile.h"

namespace rk {
namespace {

// Each thread has its own. At its end it reports any value that failed a check.
template <class T, bool kSqueezes = false>
class Tiler {
 public:
  RK_INLINE Tiler(const Rows& rows, ValidBits& valid_bits) : rows_(rows), valid_bits_(valid_bits) {}

  RK_INLINE ~Tiler() {
    if (any((Vec<T>)poison_ != Vec<T>{})) rows_.report(kBadInput);
  }

  // Calls visit(tile) along tokens [begin, end) of a row. The masked positions between tiles are
  // not read; in a ragged batch, they go to skip(start, count).
  template <bool kBackward, class Visit, class Skip>
  RK_INLINE void walk(Index row, Index begin, Index end, Visit visit, Skip skip) {
    constexpr int kDirection = kBackward ? -1 : 1;
    const Index origin = rows_.origin(row);
    Index at = kBackward ? begin + ((end - begin - 1) & -kTileSize) : begin;
    for (bool is_first = true; kBackward ? at >= begin : at < end; at += kDirection * kTileSize) {
      const Index start = origin + at;
      const int span = static_cast<int>(end - at < kTileSize ? end - at : kTileSize);
      Window window{start, span, span};
      if (rows_.mask.data) {
        window = apply_mask(rows_, row, start, span, kDirection, valid_bits_);
        if (rows_.offsets) {
          const Index stop = window.start + window.span;
          if (window.start > start) skip(start, window.start - start);
          if (stop < start + span) skip(stop, start + span - stop);
        }
        if (window.valid == 0) continue;
      }
      visit(Tile<T, kBackward>{rows_, row, window, is_first, kSqueezes, valid_bits_, poison_});
      is_first = false;
    }
  }

  template <bool kBackward, class Visit>
  RK_INLINE void walk(Index row, Index begin, Index end, Visit visit) {
    walk<kBackward>(row, begin, end, visit, [](Index, Index) {});
  }

 private:
  const Rows& rows_;
  ValidBits& valid_bits_;
  Mask<Vec<T>> poison_{};
};

}  // namespace
}  // namespace rk
