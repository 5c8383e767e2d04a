// Turns: the runs of valid tokens in each response. Only their ends are kept, and no mask.
#pragma once

#include "core/tiles/stored_mask.h"
#include "kernels/table.h"

namespace rk {

// Positions [begin, end) of a row, counted from its start.
struct Span {
  Index begin, end;
};

// What stands for a turn. kTrailing is the turn and the masked tokens that follow it.
enum class Part { kAll, kTrailing, kFirst, kLast };

// The functions take rows of the shape that the mask had.
class Turns {
 public:
  // Those of `rows.mask`.
  Turns(const Rows& rows, StoredMask::Reader read);

  // Each response's first turn, then the number of turns.
  const Offsets& offsets() const { return offsets_; }
  Index count() const { return offsets_->back(); }
  const Span& operator[](Index turn) const { return spans_[turn]; }

  Span span(const Rows& rows, Index row, Index turn, Part part) const;

  // Writes the sum of `x` over each turn's part. Returns false if a term may not be finite.
  bool sum(const Kernels& kernels, const Rows& rows, Part part, Column x, Output sums) const;

  // Writes each turn's value on its part, and 0 elsewhere.
  void spread(const Rows& rows, Part part, const std::vector<double>& values, Output tokens) const;

 private:
  template <class T>
  void spread_as(const Rows& rows, Part part, const double* values, Output tokens) const;

  Offsets offsets_;
  std::vector<Span> spans_;
};

}  // namespace rk
