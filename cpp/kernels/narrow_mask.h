// Shrinks an int64 mask to an eighth of its bytes, for callers that will read it several times.
#pragma once

#include "core/runtime/arguments.h"
#include "core/runtime/parallel.h"

namespace rk {
namespace {

// `mask` is a padded int64 array. An entry other than 0 and 1 becomes 2, so it is still refused.
template <class T>
void narrow_mask(const Rows& rows, Like mask, ByteOutput narrow) {
  const Index width = rows.width;
  parallel_for(rows.count, rows.start(rows.count), [=](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      const auto* __restrict from = reinterpret_cast<const std::uint64_t*>(mask.at(row, 0).data);
      char* __restrict to = narrow.at(row, 0);
      // The plain cast vectorises better than one that saturates, and is nearly always enough.
      std::uint64_t bits = 0;
      for (Index at = 0, count = width; at < count; ++at) bits |= from[at], to[at] = from[at];
      for (Index at = 0; bits > 1 && at < width; ++at) to[at] = from[at] > 1 ? 2 : from[at];
    }
  });
}

}  // namespace
}  // namespace rk
