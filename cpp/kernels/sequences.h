// Between per-token and per-response data.
#pragma once

#include "core/short_rows.h"

namespace rk {
namespace {

void sequence_lengths(const Rows& rows, Index* lengths) {
  if (!rows.mask.data) {
    for (Index row = 0; row < rows.count; ++row) {
      lengths[row] = row_start(rows, row + 1) - row_start(rows, row);
    }
    return;
  }
  sum_rows<float>(
      rows, [](Tile<float>& tile) RK_LAMBDA { return Index{tile.size}; },
      [&](Index row, Index length) { lengths[row] = length; });
}

template <class T>
void sequence_sum(const Rows& rows, Column in, Output sums) {
  const auto rule = [&](auto& tile) RK_LAMBDA {
    const T* x = tile.read(in);
    return tile.sum([&](auto lanes) RK_LAMBDA { return lanes.load_wide(x); });
  };
  sum_terms<T>(rows, rule, [sums](Index row, double sum) { put(sums, row, sum); });
}

template <class T>
void to_tokens(const Rows& rows, Column per_response, Output out) {
  map_tiles<T>(rows, [&](Tile<T>& tile) RK_LAMBDA {
    const auto value = splat<Vec<T>>(at_row(per_response, tile.row));
    T* tokens = tile.write(out);
    tile.each([&](auto lanes) RK_LAMBDA { lanes.store(tokens, value); });
  });
}

}  // namespace
}  // namespace rk
