// Two ways to sum rows that first write a tile's terms down, in float64, and then add them up.
#pragma once

#include "core/loop/row_loop.h"
#include "core/loop/tile_rule.h"

namespace rk {
namespace {

// A tile's terms, with room to read whole vectors past the last of them.
struct Terms {
  alignas(64) double of[kTileSize + kSlack] = {};
};

struct KeepTerms : BasicTarget<Nothing> {
  double* terms;

  template <class T>
  RK_INLINE KeepTerms open(Tile<T, false>, Buffer<T>&) const {
    return *this;
  }
  template <class Lanes, class Value>
  RK_INLINE void write(Lanes lanes, Value value) const {
    store_wide(terms + lanes.at, lanes.tokens_only(widen(value)));
  }
  RK_INLINE Nothing close() const { return {}; }
};

// Adds kSlack terms at a time and masks the surplus: a branch on the length would be mispredicted.
RK_INLINE double add_up(const double* terms, Index count) {
  constexpr int kWidth = kLanes<double>;
  F64 sums[2] = {-F64{}, -F64{}};  // adding to -0 costs nothing, unlike adding to 0
  for (; __builtin_expect(count > kSlack, false); count -= kSlack, terms += kSlack) {
    for (int at = 0; at < kSlack; at += kWidth) sums[at / kWidth % 2] += load(terms + at);
  }
  // Comparing is quicker here than loading masks, and every CPU compares the halves of a lane.
  I32 lane{};
  for (int half = 0; half < kLanes<std::int32_t>; ++half) lane[half] = half / 2;
  for (int at = 0; at < kSlack; at += kWidth) {
    const auto is_term = (Mask<F64>)(lane + at < static_cast<std::int32_t>(count));
    sums[at / kWidth % 2] += where(is_term, load(terms + at));
  }
  return total(sums[0] + sums[1]);
}

// Whether the batch is packed, and starting a row would cost more than its tokens do.
RK_INLINE bool has_short_rows(const Rows& rows) {
  constexpr Index kShortRow = 64;  // tokens, on average
  return rows.is_packed && !rows.mask.data && rows.offsets[rows.count] < kShortRow * rows.count;
}

// Here a tile spans rows, so that its vectors are full, which halves the time. A sum's last bits
// then depend on the row's place in the batch. The inputs must all be per token.
template <class T, class Sums, class Formula, class... Inputs>
void sum_short_rows(const Rows& rows, const Sums& shared_sums, Formula formula, Inputs... inputs) {
  parallel_for(chunk_count(rows), rows.start(rows.count), [&](Index begin, Index end) RK_FLATTEN {
    // Local copies stay in registers; shared ones would be loaded again after every store.
    Sums sums = shared_sums;
    const Index* const offsets = rows.offsets;
    Terms terms;
    auto rule = tile_rule<T>(KeepTerms{{}, terms.of}, single_step(formula), inputs...);
    typename decltype(rule)::Workspace workspace;
    ValidBits valid_bits;
    Tiler<T> tiler(rows, valid_bits);
    const Index last = first_row(rows, end);
    Index row = first_row(rows, begin);
    double sum = 0, all = 0;
    // Tiles end at multiples of their size, wherever this thread's rows begin.
    for (Index start = offsets[row], stop; row < last; start = stop) {
      stop = (start & -kTileSize) + kTileSize;
      if (stop > offsets[last]) stop = offsets[last];
      tiler.template walk<false>(0, start, stop,
                                 [&](auto tile) RK_LAMBDA { rule(tile, workspace); });
      Index from = start;
      for (; row < last && offsets[row + 1] <= stop; from = offsets[++row], sum = 0) {
        sum += add_up(terms.of + (from - start), offsets[row + 1] - from);
        all += sum;
        sums.give(row, sum, offsets[row + 1] - offsets[row]);
      }
      sum += add_up(terms.of + (from - start), stop - from);
    }
    if (overflowed(all)) rows.report(kOverflow);
  });
}

// Like sum_tokens, but adds each row from left to right, and so gets the bits of a Python loop.
template <class T, class Target, class Formula, class... Inputs>
void sum_tokens_in_order(const Rows& rows, Target target, Formula formula, Inputs... inputs) {
  const auto sums = row_sums(target);
  parallel_for(chunk_count(rows), rows.start(rows.count), [&](Index begin, Index end) RK_FLATTEN {
    Terms terms;
    auto rule = tile_rule<T>(KeepTerms{{}, terms.of}, single_step(formula), inputs...);
    typename decltype(rule)::Workspace workspace;
    ValidBits valid_bits;
    Tiler<T> tiler(rows, valid_bits);
    for (Index row = first_row(rows, begin), last = first_row(rows, end); row < last; ++row) {
      double sum = 0;
      tiler.template walk<false>(row, 0, rows.length(row), [&](auto tile) RK_LAMBDA {
        rule(tile, workspace);
        for (int at = 0; at < tile.size(); ++at) sum += terms.of[at];
      });
      sums.take(row, sum);
    }
  });
}

}  // namespace
}  // namespace rk
