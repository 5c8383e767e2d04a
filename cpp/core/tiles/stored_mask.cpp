#include "core/tiles/stored_mask.h"

#include <algorithm>
#include <numeric>

#include "core/runtime/parallel.h"

namespace rk {

StoredMask::StoredMask(const Rows& rows, Reader read, const std::function<Index(Row)>& count)
    : words_(new Word[first_word(rows.count, rows.start(rows.count))]) {
  std::vector<Index> counts(rows.count + 1);
  parallel_for(rows.count, rows.start(rows.count), [&](Index begin, Index end) {
    constexpr Index kStretch = 1 << 16;
    constexpr int kBytesAhead = 4096;
    for (Index index = begin; index < end; ++index) {
      const Index start = rows.start(index), length = rows.length(index);
      Word* const words = words_.get() + first_word(index, start);
      for (Index at = 0; at < length; at += kStretch) {
        const Run entries = rows.mask.at(index, rows.origin(index) + at);
        const auto size = static_cast<int>(std::min(kStretch, length - at));
        if (!read(entries, size, kBytesAhead, words + at / kWordBits)) rows.report(kBadInput);
      }
      counts[index + 1] = count(row(index, start, length));
    }
  });
  std::partial_sum(counts.begin(), counts.end(), counts.begin());
  totals_ = std::make_shared<std::vector<Index>>(std::move(counts));
}

}  // namespace rk
