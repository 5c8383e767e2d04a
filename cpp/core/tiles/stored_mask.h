// A copy of a batch's mask, a bit per position: it is read once, and changing it later changes
// nothing. For baseline code only.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/runtime/types.h"

namespace rk {

// Checked when made, and out of Python's reach from then on, so kernels can trust them.
using Offsets = std::shared_ptr<const std::vector<Index>>;

class StoredMask {
 public:
  using Word = std::uint64_t;
  using Reader = bool (*)(Run mask, int count, int bytes_ahead, Word* words);

  // A row's words. The bits past its end are 0.
  struct Row {
    const Word* words;
    Index count;
  };

  // Reads `rows.mask`, and calls count(row) on any thread while that row is in the cache.
  StoredMask(const Rows& rows, Reader read, const std::function<Index(Row)>& count);

  // `start` and `length` are the row's, in positions.
  Row row(Index row, Index start, Index length) const {
    return {words_.get() + first_word(row, start), (length + kWordBits - 1) / kWordBits};
  }

  // The running total of those counts, from 0.
  const Offsets& totals() const { return totals_; }

 private:
  // Each row starts a word of its own.
  static Index first_word(Index row, Index start) { return start / kWordBits + row; }

  std::unique_ptr<Word[]> words_;
  Offsets totals_;
};

}  // namespace rk
