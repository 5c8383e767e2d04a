// Row sums for packed batches of short rows, where the cost of a row would outweigh its tokens'.
// Tiles span rows, so that vectors are full; their terms are then added up row by row, in L1.
#pragma once

#include "core/row_loop.h"

namespace rk {
namespace {

constexpr Index kShortRow = 64;  // the mean length below which this pays

// A tile whose sum() keeps the terms.
template <class T>
struct SpanningTile : Tile<T> {
  double* terms;

  template <class Term>
  RK_INLINE double sum(Term term) {
    this->each([&](auto lanes) RK_LAMBDA { lanes.keep_wide(terms, widen(term(lanes))); });
    return 0;
  }
};

// Adds kSlack terms at a time and masks the surplus: a branch on the length would be mispredicted.
RK_INLINE double add_up(const double* terms, Index count) {
  constexpr int kWidth = kLanes<double>;
  F64 sums[2] = {};
  for (; count > kSlack; count -= kSlack, terms += kSlack) {
    for (int at = 0; at < kSlack; at += kWidth) sums[at / kWidth % 2] += load(terms + at);
  }
  for (int at = 0; at < kSlack; at += kWidth) {
    sums[at / kWidth % 2] += where(first_lanes<F64>(count - at), load(terms + at));
  }
  return total(sums[0] + sums[1]);
}

// sum_rows for a rule that returns tile.sum(term), reads only per-token columns and writes nothing.
template <class T, class Rule, class Finish>
void sum_terms(const Rows& rows, Rule rule, Finish finish) {
  const Index* offsets = rows.offsets;
  if (!offsets || rows.mask.data || offsets[rows.count] >= kShortRow * rows.count) {
    sum_rows<T>(rows, rule, finish);
    return;
  }
  parallel_for(chunk_count(rows), offsets[rows.count], [&, offsets](Index begin, Index end) {
    Workspace<T> workspace;
    Tiler<T> tiler(rows, workspace);
    WideBuffer terms = {};
    const Finish finish_row = finish;  // a copy, which no store can be feared to change
    const Index last = first_row(rows, end);
    Index row = first_row(rows, begin);
    double sum = 0;
    // Tiles end at multiples of their size, wherever this thread's rows begin.
    for (Index start = offsets[row], stop; row < last; start = stop) {
      stop = (start & -kTileSize) + kTileSize;
      if (stop > offsets[last]) stop = offsets[last];
      tiler.template tiles<false>(0, start, stop, [&](Tile<T>& tile) RK_LAMBDA {
        SpanningTile<T> spanning{tile, terms};
        rule(spanning);
      });
      Index from = start;
      for (; row < last && offsets[row + 1] <= stop; from = offsets[++row], sum = 0) {
        finish_row(row, sum + add_up(terms + (from - start), offsets[row + 1] - from));
      }
      sum += add_up(terms + (from - start), stop - from);
    }
  });
}

}  // namespace
}  // namespace rk
