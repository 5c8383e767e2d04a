// Views of NumPy arrays and DLPack capsules.
#pragma once

#include <optional>
#include <vector>

#include "bindings/dlpack.h"
#include "core/runtime/types.h"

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
  Shape shape;
  Index strides[Shape::kMaxRank] = {};  // in bytes

  bool is_float() const { return dtype <= Dtype::kFloat16; }
  // Whether float32 could not hold every value.
  bool needs_float64() const { return dtype == Dtype::kFloat64 || (!is_float() && item_size > 2); }
  Run run(Index byte_offset = 0) const { return {data + byte_offset, item_size, dtype}; }
  // The byte offset of each element of the first `rank` dimensions, in C order.
  std::vector<Index> offsets(int rank) const;
  std::vector<double> to_doubles() const;
  void refuse_floats(const char* name) const;
};

inline Dtype float_type(bool wide) { return wide ? Dtype::kFloat64 : Dtype::kFloat32; }

// Whether `value` is a NumPy array, and not of a subclass, or a capsule.
bool is_array(py::handle value);

// A view of `value`, if it is an array of real numbers in CPU memory, aligned and contiguous along
// its last axis.
std::optional<Array> view_array(const char* name, py::handle value);

// The same, or throws NotPlain.
Array read_array(const char* name, py::handle value);

// The same for a tensor's description. The view has no owner.
std::optional<Array> view_tensor(const char* name, const DlTensor& tensor);

// Hands a view to Python, as a capsule that view_array() takes.
py::capsule array_capsule(Array array);

}  // namespace rk
