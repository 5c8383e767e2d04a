// The loops that every per-token kernel rides on. They own threads, layouts, masks and the order of
// summation; a kernel is a rule for one Tile.
#pragma once

#include "core/parallel.h"
#include "core/tile.h"

namespace rk {
namespace {

// Threads share out chunks of this many positions, and long rows are summed in blocks of as many,
// counted from the row's start. Neither depends on the thread count, so the bits do not.
constexpr Index kBlockSize = 16384;

RK_INLINE Index row_start(const Rows& rows, Index row) {
  return rows.offsets ? rows.offsets[row] : row * rows.width;
}

RK_INLINE Index chunk_count(const Rows& rows) {
  return row_start(rows, rows.count) / kBlockSize + 1;
}

// The first row that starts in this chunk or after it.
Index first_row(const Rows& rows, Index chunk) {
  Index low = 0, high = rows.count;
  while (low < high) {
    const Index middle = low + (high - low) / 2;
    if (row_start(rows, middle) < chunk * kBlockSize) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// One thread's cutting of rows into tiles.
template <class T>
class Tiler {
 public:
  RK_INLINE Tiler(const Rows& rows, Workspace<T>& workspace) : rows_(rows), workspace_(workspace) {}

  RK_INLINE ~Tiler() {
    if (any((Vec<T>)poison_ != Vec<T>{})) raise_fault(rows_.fault);
  }

  // Calls visit(tile) on tokens [begin, end) of a row, unless all of a tile's are masked.
  template <bool kReversed, class Visit>
  RK_INLINE void tiles(Index row, Index begin, Index end, Visit visit) {
    constexpr int kDirection = kReversed ? -1 : 1;
    const Index origin = rows_.offsets ? rows_.offsets[row] : 0;
    Index at = kReversed ? begin + ((end - begin - 1) & -kTileSize) : begin;
    for (; kReversed ? at >= begin : at < end; at += kDirection * kTileSize) {
      const int span = static_cast<int>(end - at < kTileSize ? end - at : kTileSize);
      Window window{origin + at, span, span};
      if (rows_.mask.data) {
        window = apply_mask(rows_, row, window.start, span, kDirection, workspace_.mask);
        if (window.valid == 0) continue;
      }
      Tile<T> tile(row, window, kDirection, workspace_, poison_);
      visit(tile);
      tile.flush();
    }
  }

 private:
  const Rows& rows_;
  Workspace<T>& workspace_;
  Mask<Vec<T>> poison_{};
};

// Adds up rule(tile) over each row, hands the sum to finish(row, sum), and returns the sum over all
// rows. The rule may return any type whose zero is {} and that has +=. Long rows are split between
// threads.
template <class T, class Rule, class Finish>
auto sum_rows(const Rows& rows, Rule rule, Finish finish) {
  using Sum = decltype(rule(std::declval<Tile<T>&>()));
  // A block belongs to the chunk that it starts in. So a chunk holds at most one later block of a
  // long row, then whole rows, then at most one first block of a long row.
  struct Chunk {
    Sum later_block{}, first_block{}, all{};
    Index long_row = -1;
  };
  const Index count = chunk_count(rows);
  const Scratch<Chunk> chunks(count);

  parallel_for(count, row_start(rows, rows.count), [&](Index begin, Index end) {
    Workspace<T> workspace;
    Tiler<T> tiler(rows, workspace);
    Index row = first_row(rows, begin);
    for (Index chunk = begin; chunk < end; ++chunk) {
      const Index low = chunk * kBlockSize;
      Index from = 0;
      if (row > 0) {
        const Index start = row_start(rows, row - 1);
        const Index block = (low - start + kBlockSize - 1) / kBlockSize * kBlockSize;
        if (start + block < row_start(rows, row)) from = block, --row;
      }
      Sum all{};
      for (; row < rows.count && row_start(rows, row) < low + kBlockSize; ++row, from = 0) {
        const Index length = row_start(rows, row + 1) - row_start(rows, row);
        const Index to = length - from < kBlockSize ? length : from + kBlockSize;
        Sum sum{};
        tiler.template tiles<false>(row, from, to,
                                    [&](Tile<T>& tile) RK_LAMBDA { sum += rule(tile); });
        all += sum;
        if (length <= kBlockSize) {
          finish(row, sum);
        } else if (from > 0) {
          chunks[chunk].later_block = sum;
        } else {
          chunks[chunk].first_block = sum;
          chunks[chunk].long_row = row;
        }
      }
      chunks[chunk].all = all;
    }
  });

  Sum all{}, sum{};
  Index long_row = -1;
  for (Index chunk = 0; chunk < count; ++chunk) {
    all += chunks[chunk].all;
    sum += chunks[chunk].later_block;
    if (chunks[chunk].long_row < 0) continue;
    if (long_row >= 0) finish(long_row, sum);
    long_row = chunks[chunk].long_row;
    sum = chunks[chunk].first_block;
  }
  if (long_row >= 0) finish(long_row, sum);
  return all;
}

template <class T, class Rule>
auto sum_tiles(const Rows& rows, Rule rule) {
  return sum_rows<T>(rows, rule, [](Index, const auto&) {});
}

template <class T, class Rule>
void map_tiles(const Rows& rows, Rule rule) {
  sum_tiles<T>(rows, [&](Tile<T>& tile) RK_LAMBDA { return rule(tile), 0; });
}

// Calls scan(row, tiles) on each row, on one thread; tiles(visit) visits the row's tiles from its
// last to its first.
template <class T, class Scan>
void scan_rows(const Rows& rows, Scan scan) {
  parallel_for(chunk_count(rows), row_start(rows, rows.count), [&](Index begin, Index end) {
    Workspace<T> workspace;
    Tiler<T> tiler(rows, workspace);
    // Rows go backwards too, which makes packed data one descending stream.
    for (Index row = first_row(rows, end) - 1, first = first_row(rows, begin); row >= first;
         --row) {
      const Index length = row_start(rows, row + 1) - row_start(rows, row);
      scan(row, [&](auto visit) RK_LAMBDA { tiler.template tiles<true>(row, 0, length, visit); });
    }
  });
}

}  // namespace
}  // namespace rk
