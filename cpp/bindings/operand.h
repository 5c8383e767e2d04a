// One argument, in any layout, as memory that a kernel can read.
#pragma once

#include <functional>

#include "bindings/results.h"
#include "core/tiles/stored_mask.h"

namespace rk {

enum class Layout {
  kDense,   // an array of any rank, a flat list or a number
  kPacked,  // a Ragged
  kRows,    // a list of rows
};

struct Operand {
  const char* name;
  Layout layout = Layout::kDense;
  Array array;
  Offsets offsets;            // unless dense
  bool gives_float64 = true;  // the type of results that follow this argument
  // If rows lie apart: position 0 of each, as in a Column, and what keeps them alive. For a list,
  // `array` then has the shape and the type of a packed copy, but not its data.
  std::vector<Run> rows = {};
  py::object row_owners = {};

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

// Plain data is what can be read here without Python's help: an array that view_array() takes, a
// Packed of one, the result of view_rows(), a float, None, or a list or tuple of numbers, such
// arrays, and lists of both.
bool is_plain(const char* name, py::handle value);

// A guess at is_plain() that looks only at types, and only at the first item of a list.
bool looks_plain(py::handle value);

// Throws NotPlain unless `value` is plain.
Operand read_operand(const char* name, py::handle value);

// A list or tuple of numbers or of rows. None reads as NaN.
Operand read_list(const char* name, py::handle list);

// A capsule that holds the 1-D view(row) of each of `rows` as an Operand, and is plain.
py::object view_rows(const char* name, const py::tuple& rows,
                     const std::function<Array(py::handle)>& view);
// What such a capsule holds; null for anything else.
const Operand* viewed_rows(py::handle value);

// Whether an item of a list is an array or a NumPy scalar, of any library.
bool is_array_like(py::handle item);

// A Packed is the base class of Ragged: it has `_values`, and in `_bounds` a capsule of Offsets.
bool is_packed(py::handle value);
py::object packed_values(py::handle packed);
py::object packed_like(py::handle packed, py::handle values);
Operand read_packed(const char* name, py::handle packed);

// Between Offsets and such a capsule.
py::capsule bounds_of(const Offsets& offsets);
const Offsets& offsets_of(py::handle bounds);

// The pair (values, bounds), of which Python makes a Ragged.
py::tuple packed_result(py::object values, const Offsets& offsets);

}  // namespace rk
