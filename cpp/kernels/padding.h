// Moves tokens of any type between the padded and the packed layout.
#pragma once

#include <memory>
#include <vector>

#include "core/types.h"

namespace rk {

// The valid positions of a [count, width] batch, a bit each. It is a copy, so a mask is read once,
// and changing it later changes nothing.
class Selection {
 public:
  using Offsets = std::shared_ptr<const std::vector<Index>>;
  using MaskReader = bool (*)(Run mask, int count, int bytes_ahead, std::uint64_t* words);

  // Where the mask of padded rows is 1.
  Selection(const Rows& rows, MaskReader read);
  // The first positions of each row, in a batch as wide as its longest.
  explicit Selection(Offsets offsets);

  Index count() const { return static_cast<Index>(offsets_->size()) - 1; }
  Index width() const { return width_; }
  const Offsets& offsets() const { return offsets_; }

  struct Buffers {
    char* padded;
    Index row_stride;  // in bytes
    char* packed;
    Index item_size;
  };

  // Copies the valid tokens, one way or the other. Padding is not touched.
  void move(const Buffers& buffers, bool to_packed) const;

 private:
  static constexpr int kWordBits = 64;

  Index words_per_row() const { return (width_ + kWordBits - 1) / kWordBits; }
  template <bool kToPacked, int kItemSize>
  void move_rows(const Buffers& buffers) const;

  Index width_ = 0;
  std::unique_ptr<std::uint64_t[]> words_;  // null if the valid positions come first
  Offsets offsets_;
};

}  // namespace rk
