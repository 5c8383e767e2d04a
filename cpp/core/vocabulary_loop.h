// The loop over rows of logits: threads share out positions, and a row is cut into the same Tiles
// as a row of tokens is.
#pragma once

#include "core/parallel.h"
#include "core/tile.h"

namespace rk {
namespace {

// Calls visit(position, tiles) on each valid position; tiles(body) calls body(tile) along its row.
template <class T, class Visit>
void for_each_position(const Positions& positions, Visit visit) {
  const Index vocabulary = positions.vocabulary;
  parallel_for(positions.count, positions.count * vocabulary, [&](Index begin, Index end) {
    Workspace<T> workspace;
    Mask<Vec<T>> unused_poison{};  // -inf is allowed in logits, so their kernels do the checking
    for (Index position = begin; position < end; ++position) {
      if (!positions.valid[position]) continue;
      visit(position, [&](auto body) RK_LAMBDA {
        for (Index at = 0; at < vocabulary; at += kTileSize) {
          const int size =
              static_cast<int>(vocabulary - at < kTileSize ? vocabulary - at : kTileSize);
          Tile<T> tile(position, Window{at, size, size}, 1, workspace, unused_poison);
          body(tile);
          tile.flush();
        }
      });
    }
  });
}

RK_INLINE Column row_of(const Logits& logits, Index position) {
  return {logits.data + logits.row_offsets[position], 0, logits.item_size, logits.dtype, false};
}

}  // namespace
}  // namespace rk
