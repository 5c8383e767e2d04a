#include "kernels/padding.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/parallel.h"

namespace rk {

Selection::Selection(const Rows& rows, MaskReader read) : width_(rows.width) {
  const Index per_row = words_per_row();
  words_.reset(new std::uint64_t[rows.count * per_row]);
  std::vector<Index> lengths(rows.count + 1);
  parallel_for(rows.count, rows.count * width_, [&](Index begin, Index end) {
    constexpr Index kStretch = 1 << 16;
    constexpr int kBytesAhead = 4096;
    for (Index row = begin; row < end; ++row) {
      std::uint64_t* const words = words_.get() + row * per_row;
      for (Index at = 0; at < width_; at += kStretch) {
        const auto count = static_cast<int>(std::min(kStretch, width_ - at));
        if (!read(rows.mask.at(row, at), count, kBytesAhead, words + at / kWordBits)) {
          rows.report(kBadInput);
        }
      }
      for (Index word = 0; word < per_row; ++word) {
        lengths[row + 1] += words[word] ? __builtin_popcountll(words[word]) : 0;
      }
    }
  });
  std::partial_sum(lengths.begin(), lengths.end(), lengths.begin());
  offsets_ = std::make_shared<std::vector<Index>>(std::move(lengths));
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
    const Index size = kItemSize ? kItemSize : buffers.item_size, per_row = words_per_row();
    for (Index row = begin; row < end; ++row) {
      char* const padded = buffers.padded + row * buffers.row_stride;
      char* packed = buffers.packed + (*offsets_)[row] * size;
      const auto copy = [&](Index at, Index tokens) {
        char* const place = padded + at * size;
        std::memcpy(kToPacked ? packed : place, kToPacked ? place : packed, tokens * size);
        packed += tokens * size;
      };
      if (!words_) {
        copy(0, (*offsets_)[row + 1] - (*offsets_)[row]);
        continue;
      }
      const std::uint64_t* const words = words_.get() + row * per_row;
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
