// Moves tokens of any type between the padded and the packed layout.
#pragma once

#include <optional>

#include "core/tiles/stored_mask.h"

namespace rk {

// The valid positions of a [count, width] batch.
class Selection {
 public:
  // Where the mask of padded rows is 1.
  Selection(const Rows& rows, StoredMask::Reader read);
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
  template <bool kToPacked, int kItemSize>
  void move_rows(const Buffers& buffers) const;

  Index width_ = 0;
  std::optional<StoredMask> mask_;  // none if the valid positions come first
  Offsets offsets_;
};

}  // namespace rk
