#include "kernels/padding.h"

#include <algorithm>
#include <cstring>

#include "core/runtime/parallel.h"

namespace rk {

Selection::Selection(const Rows& rows, StoredMask::Reader read) : width_(rows.width) {
  mask_.emplace(rows, read, [](StoredMask::Row row) {
    Index tokens = 0;
    for (Index at = 0; at < row.count; ++at) {
      tokens += row.words[at] ? __builtin_popcountll(row.words[at]) : 0;
    }
    return tokens;
  });
  offsets_ = mask_->totals();
}

Selection::Selection(Offsets offsets) : offsets_(std::move(offsets)) {
  for (Index row = 0; row < count(); ++row) {
    width_ = std::max(width_, (*offsets_)[row + 1] - (*offsets_)[row]);
  }
}

// A kItemSize of 0 stands for any other.
template <bool kToPacked, int kItemSize>
void Selection::move_rows(const Buffers& buffers) const {
  parallel_for(count(), offsets_->back(), [&](Index begin, Index end) {
    const Index size = kItemSize ? kItemSize : buffers.item_size;
    for (Index row = begin; row < end; ++row) {
      char* const padded = buffers.padded + row * buffers.row_stride;
      char* packed = buffers.packed + (*offsets_)[row] * size;
      const auto copy = [&](Index at, Index tokens) {
        char* const place = padded + at * size;
        std::memcpy(kToPacked ? packed : place, kToPacked ? place : packed, tokens * size);
        packed += tokens * size;
      };
      if (!mask_) {
        copy(0, (*offsets_)[row + 1] - (*offsets_)[row]);
        continue;
      }
      const auto [words, per_row] = mask_->row(row, row * width_, width_);
      for (Index word = 0; word < per_row; ++word) {
        const Index first = word;
        while (word < per_row && words[word] == ~std::uint64_t{0}) ++word;
        if (word > first) copy(first * kWordBits, (word - first) * kWordBits);
        for (std::uint64_t bits = word < per_row ? words[word] : 0; bits; bits &= bits - 1) {
          copy(word * kWordBits + __builtin_ctzll(bits), 1);
        }
      }
    }
  });
}

void Selection::move(const Buffers& buffers, bool to_packed) const {
  const auto move_items = [&](auto size) {
    to_packed ? move_rows<true, size>(buffers) : move_rows<false, size>(buffers);
  };
  switch (buffers.item_size) {
    case 1:
      return move_items(std::integral_constant<int, 1>{});
    case 2:
      return move_items(std::integral_constant<int, 2>{});
    case 4:
      return move_items(std::integral_constant<int, 4>{});
    case 8:
      return move_items(std::integral_constant<int, 8>{});
    default:
      return move_items(std::integral_constant<int, 0>{});
  }
}

}  // namespace rk
