// One argument, in any layout, as memory that a kernel can read.
#pragma once

#include <memory>

#include "bindings/array.h"

namespace rk {

// Checked when made, and out of Python's reach from then on, so kernels can trust them.
using Offsets = std::shared_ptr<const std::vector<Index>>;

enum class Layout {
  kDense,   // an array of any rank, a flat list or a number
  kPacked,  // a Ragged
  kRows,    // a list of rows, copied into packed float64
};

enum class Gradient { kIgnored, kExpected };

struct Operand {
  const char* name;
  Layout layout = Layout::kDense;
  Array array;
  Offsets offsets;            // unless dense
  bool gives_float64 = true;  // the type of results that follow this argument
  bool fits_float32 = false;  // rows only: whether their copy could be narrowed without loss

  bool is_ragged() const { return layout != Layout::kDense; }
  bool is_per_response() const {
    const Shape& shape = array.shape;
    return !is_ragged() && (shape.rank == 1 || (shape.rank == 2 && shape.sizes[1] == 1));
  }
  Index row_count() const {
    return is_ragged() ? static_cast<Index>(offsets->size()) - 1 : array.shape.sizes[0];
  }
  std::string describe() const;
};

Operand read_operand(const char* name, py::handle value, Gradient gradient = Gradient::kIgnored);

// A list or tuple of numbers or of rows. None reads as NaN.
Operand read_list(const char* name, py::handle list, Gradient gradient);

py::object new_ragged(py::object values, const Offsets& offsets);

// The values and offsets of a Ragged.
Operand read_ragged(const char* name, py::handle ragged);

}  // namespace rk
