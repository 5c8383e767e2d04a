// The two orders in which threads go through a batch. Both add up a Sum for each tile, hand each
// row's to finish(row, sum), and return the batch's. A Sum is any type with += whose zero is {}.
//
// Threads take chunks of the batch, and the chunks' sums are added in their own order. No boundary
// depends on the thread count, so the bits of a result do not.
#pragma once

#include "core/runtime/arguments.h"
#include "core/runtime/parallel.h"
#include "core/tiles/tile.h"

namespace rk {
namespace {

// The positions in a chunk, counted from the batch's start, and in a block of a long row, counted
// from the row's start.
constexpr Index kBlockSize = 16384;

RK_INLINE Index chunk_count(const Rows& rows) { return rows.start(rows.count) / kBlockSize + 1; }

// The first row that starts in this chunk or after it.
inline Index first_row(const Rows& rows, Index chunk) {
  Index low = 0, high = rows.count;
  while (low < high) {
    const Index middle = low + (high - low) / 2;
    if (rows.start(middle) < chunk * kBlockSize) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// A Rule has the types Sum and Workspace. rule(tile, workspace) returns a tile's Sum, and
// rule.skip(row, start, count) takes the positions between tiles. Each thread works on its own copy
// of it: the compiler then knows that storing a result cannot change the rule's constants, and
// keeps them in registers.
template <bool kBackward, class Tiler, class Rule>
RK_INLINE auto sum_tiles(Tiler& tiler, const Rule& rule, typename Rule::Workspace& workspace,
                         Index row, Index begin, Index end) {
  typename Rule::Sum sum{};
  tiler.template walk<kBackward>(
      row, begin, end, [&](auto tile) RK_LAMBDA { sum += rule(tile, workspace); },
      [&](Index start, Index count) RK_LAMBDA { rule.skip(row, start, count); });
  return sum;
}

// Goes forwards, and shares a long row's blocks between threads.
template <class T, class Rule, class Finish>
auto sum_blocks(const Rows& rows, const Rule& shared_rule, Finish finish) {
  using Sum = typename Rule::Sum;
  // A block belongs to the chunk that it starts in. So a chunk holds at most one later block of a
  // long row, then whole rows, then at most one first block of a long row.
  struct Chunk {
    Sum later_block{}, first_block{}, all{};
    Index long_row = -1;
  };
  const Index count = chunk_count(rows);
  const Scratch<Chunk> chunks(count);

  parallel_for(count, rows.start(rows.count), [&](Index begin, Index end) RK_FLATTEN {
    Rule rule = shared_rule;
    typename Rule::Workspace workspace;
    ValidBits valid_bits;
    Tiler<T> tiler(rows, valid_bits);
    Index row = first_row(rows, begin);
    for (Index chunk = begin; chunk < end; ++chunk) {
      const Index low = chunk * kBlockSize;
      Index from = 0;
      if (row > 0) {
        const Index start = rows.start(row - 1);
        const Index block = (low - start + kBlockSize - 1) / kBlockSize * kBlockSize;
        if (start + block < rows.start(row)) from = block, --row;
      }
      Sum all{};
      for (; row < rows.count && rows.start(row) < low + kBlockSize; ++row, from = 0) {
        const Index length = rows.length(row);
        const Index to = length - from < kBlockSize ? length : from + kBlockSize;
        Sum sum = sum_tiles<false>(tiler, rule, workspace, row, from, to);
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

// Gives each row to one thread, which goes from its last token to its first. The rows of a chunk go
// backwards too, so that packed data is one descending stream.
template <class T, class Rule, class Finish>
auto sum_whole_rows(const Rows& rows, const Rule& shared_rule, Finish finish) {
  using Sum = typename Rule::Sum;
  const Index count = chunk_count(rows);
  const Scratch<Sum> chunks(count);

  parallel_for(count, rows.start(rows.count), [&](Index begin, Index end) RK_FLATTEN {
    Rule rule = shared_rule;
    typename Rule::Workspace workspace;
    ValidBits valid_bits;
    Tiler<T, Rule::kNeedsNeighbours> tiler(rows, valid_bits);
    Index row = first_row(rows, end) - 1;
    for (Index chunk = end - 1; chunk >= begin; --chunk) {
      Sum all{};
      for (; row >= 0 && rows.start(row) >= chunk * kBlockSize; --row) {
        Sum sum = sum_tiles<true>(tiler, rule, workspace, row, 0, rows.length(row));
        all += sum;
        finish(row, sum);
      }
      chunks[chunk] = all;
    }
  });

  Sum all{};
  for (Index chunk = 0; chunk < count; ++chunk) all += chunks[chunk];
  return all;
}

struct CountRule {
  using Sum = Index;
  struct Workspace {};
  RK_INLINE Index operator()(Tile<float, false> tile, Workspace&) const { return tile.tokens(); }
  RK_INLINE void skip(Index, Index, Index) const {}
};

// Writes each row's number of valid tokens.
inline void count_tokens(const Rows& rows, CountOutput output) {
  Index* const lengths = output.counts;
  if (rows.mask.data) {
    sum_blocks<float>(rows, CountRule{}, [=](Index row, Index length) { lengths[row] = length; });
  } else {
    for (Index row = 0; row < rows.count; ++row) lengths[row] = rows.length(row);
  }
}

}  // namespace
}  // namespace rk
