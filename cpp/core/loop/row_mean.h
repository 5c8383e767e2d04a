// An operand that holds a mean over the whole row.
#pragma once

#include "core/loop/tile_rule.h"
#include "core/tiles/tile.h"

namespace rk {
namespace {

template <class Rule, std::size_t kInputs>
struct RowMean : NeedsWholeRows {
  Rule rule;
  Column inputs[kInputs];

  template <class T>
  RK_INLINE auto open(Tile<T, true> tile, Buffer<T>& buffer) const {
    if (tile.is_first) buffer.carried = mean<T>(rule, tile.rows, tile.row);
    // Taking a mean would only wait for memory, so the main loop fetches the rows to come while it
    // computes. Rows go backwards; packed ones are fetched the length of a long one ahead.
    constexpr Index kPackedDistance = 8192;
    struct Stream {
      std::intptr_t address, item_size;
    } ahead[kInputs];
    for (std::size_t at = 0; at < kInputs; ++at) {
      const Column& input = inputs[at];
      const Run here = input.at(tile.row, tile.window.start);
      const Index distance =
          tile.rows.offsets ? kPackedDistance * here.item_size : input.row_stride;
      ahead[at] = {reinterpret_cast<std::intptr_t>(here.data) - distance, here.item_size};
    }
    return [value = splat<Vec<T>>(buffer.carried), ahead](auto lanes) RK_LAMBDA {
      for (const Stream& stream : ahead) {
        __builtin_prefetch(
            reinterpret_cast<const void*>(stream.address + lanes.at * stream.item_size), 0, 2);
      }
      return value;
    };
  }

 private:
  template <class T>
  static RK_NOINLINE RK_FLATTEN double mean(Rule rule, const Rows& rows, Index row) {
    typename Rule::Workspace workspace;
    ValidBits valid_bits;
    typename Rule::Sum all{};
    Tiler<T>(rows, valid_bits)
        .template walk<true>(row, 0, rows.length(row),
                             [&](auto tile) RK_LAMBDA { all += rule(tile, workspace); });
    return total(std::get<0>(all.parts).lanes) / static_cast<double>(all.tokens);
  }
};

// The mean of formula(inputs...) over the row's valid tokens, as Vec<T>. It is taken just before
// the main loop goes through that row, which it then finds in the cache.
template <class T, class Formula, class... Inputs>
auto row_mean(Formula formula, Inputs... inputs) {
  auto rule = tile_rule<T>(BatchMean{}, single_step(formula), inputs...);
  return RowMean<decltype(rule), sizeof...(Inputs)>{{}, rule, {as_operand(inputs).column...}};
}

}  // namespace
}  // namespace rk
