// Views of NumPy arrays and tensors, and fresh arrays for results.
#pragma once

#include <vector>

#include "bindings/python.h"
#include "core/types.h"

namespace rk {

struct Shape {
  static constexpr int kMaxRank = 8;
  int rank = 0;
  Index sizes[kMaxRank] = {};

  Index count() const;
  Shape without_last() const;
  bool operator!=(const Shape& other) const;
  std::string str() const;
};

struct Array {
  py::object owner;  // keeps `data` alive
  char* data = nullptr;
  Dtype dtype = Dtype::kFloat64;
  int item_size = 8;
  bool is_tensor = false;
  Shape shape;
  Index strides[Shape::kMaxRank] = {};  // in bytes

  bool is_float() const { return dtype <= Dtype::kFloat16; }
  // Whether float32 could not hold every value.
  bool needs_float64() const { return dtype == Dtype::kFloat64 || (!is_float() && item_size > 2); }
  // The byte offset of each element of the first `rank` dimensions, in C order.
  std::vector<Index> offsets(int rank) const;
  std::vector<double> to_doubles() const;
};

inline Dtype float_type(bool wide) { return wide ? Dtype::kFloat64 : Dtype::kFloat32; }

// `value` as a NumPy array or a tensor's capsule, of any type and strides.
py::object exported(const char* name, py::handle value);

// A view of `value` that is aligned and contiguous along its last axis; a copy if it must be.
Array read_array(const char* name, py::handle value, py::object its_export);
inline Array read_array(const char* name, py::handle value) {
  return read_array(name, value, exported(name, value));
}

// bfloat16 is stored as int16, which NumPy has.
Array new_array(const Shape& shape, Dtype dtype, bool zeroed = false);

// The array itself, or a tensor on its memory.
py::object to_python(const Array& array, bool as_tensor);

}  // namespace rk
