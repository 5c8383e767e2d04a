#include "bindings/array.h"

#include <pybind11/gil_safe_call_once.h>
#include <pybind11/numpy.h>

#include <algorithm>
#include <cstddef>

#include "bindings/capsule.h"
#include "kernels/table.h"

namespace rk {
namespace {

constexpr const char* kArrayCapsule = "rlhf_kernels.array";

py::handle ndarray() {
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<py::object> storage;
  const auto load = [] { return py::object(py::module_::import("numpy").attr("ndarray")); };
  return storage.call_once_and_store_result(load).get_stored();
}

// `kind` is NumPy's letter, with 'B' for bfloat16.
bool set_dtype(Array& array, char kind, Index size) {
  const int step = size == 1 ? 0 : size == 2 ? 1 : size == 4 ? 2 : size == 8 ? 3 : -1;
  if (step < 0) return false;
  array.item_size = static_cast<int>(size);
  if (kind == 'f' && size > 1) {
    array.dtype = size == 8 ? Dtype::kFloat64 : size == 4 ? Dtype::kFloat32 : Dtype::kFloat16;
  } else if (kind == 'B' && size == 2) {
    array.dtype = Dtype::kBfloat16;
  } else if (kind == 'i' || kind == 'u' || kind == 'b') {
    array.dtype = static_cast<Dtype>(static_cast<int>(Dtype::kInt8) + 2 * step + (kind != 'i'));
  } else {
    return false;
  }
  return true;
}

void set_rank(Array& array, const char* name, Index rank) {
  if (rank > Shape::kMaxRank) {
    throw py::value_error(
        text(name, " has ", rank, " dimensions; at most ", Shape::kMaxRank, " are supported"));
  }
  array.shape.rank = static_cast<int>(rank);
}

bool view_numpy(Array& array, const char* name) {
  const auto source = py::reinterpret_borrow<py::array>(array.owner);
  const py::dtype dtype = source.dtype();
  char kind = dtype.kind();
  if (dtype.num() >= 256) {  // defined outside NumPy, as ml_dtypes' are
    kind = dtype.attr("name").cast<std::string>() == "bfloat16" ? 'B' : '?';
  }
  if (dtype.byteorder() == '>' || !set_dtype(array, kind, dtype.itemsize())) return false;
  set_rank(array, name, source.ndim());
  array.data = static_cast<char*>(const_cast<void*>(source.data()));
  std::copy_n(source.shape(), source.ndim(), array.shape.sizes);
  std::copy_n(source.strides(), source.ndim(), array.strides);
  return true;
}

bool view_dlpack(Array& array, const char* name, const DlTensor* source) {
  if (!source) return false;
  constexpr int kCpu = 1, kPinnedCuda = 3, kPinnedRocm = 11;
  const int device = source->device_type;
  if (device != kCpu && device != kPinnedCuda && device != kPinnedRocm) return false;
  constexpr char kKinds[] = "iuf?B?b";  // set_dtype()'s letter for each of DLPack's type codes
  if (source->code > 6 || !set_dtype(array, kKinds[source->code], source->bits / 8)) return false;
  set_rank(array, name, source->rank);
  Index dense = 1;
  for (int axis = source->rank - 1; axis >= 0; --axis) {
    array.shape.sizes[axis] = source->shape[axis];
    array.strides[axis] = (source->strides ? source->strides[axis] : dense) * array.item_size;
    dense *= source->shape[axis];
  }
  if (source->data) array.data = static_cast<char*>(source->data) + source->byte_offset;
  return true;
}

// Whether the array can be read in place. An empty one can, and is given a pointer to nothing.
bool accept(Array& array) {
  if (array.shape.count() == 0) {
    // Its strides and pointer mean nothing, and a null pointer would mean "absent".
    static std::max_align_t nothing;
    array.data = reinterpret_cast<char*>(&nothing);
    std::fill_n(array.strides, Shape::kMaxRank, 0);
    return true;
  }
  auto bits = reinterpret_cast<std::uintptr_t>(array.data);
  for (int axis = 0; axis < array.shape.rank; ++axis) {
    if (array.shape.sizes[axis] > 1) bits |= static_cast<std::uintptr_t>(array.strides[axis]);
  }
  const int last = array.shape.rank - 1;
  return array.data && bits % array.item_size == 0 &&
         (last < 0 || array.shape.sizes[last] == 1 || array.strides[last] == array.item_size);
}

}  // namespace

Index Shape::count() const {
  if (std::find(sizes, sizes + rank, 0) != sizes + rank) return 0;
  Index product = 1;
  for (int axis = 0; axis < rank; ++axis) product *= sizes[axis];
  return product;
}

Shape Shape::without_last() const {
  Shape shorter = *this;
  --shorter.rank;
  return shorter;
}

bool Shape::operator!=(const Shape& other) const {
  return !std::equal(sizes, sizes + rank, other.sizes, other.sizes + other.rank);
}

std::string Shape::str() const {
  std::string result = "[";
  for (int axis = 0; axis < rank; ++axis) result += text(axis ? ", " : "", sizes[axis]);
  return result + "]";
}

std::vector<Index> Array::offsets(int rank) const {
  Shape leading = shape;
  leading.rank = rank;
  std::vector<Index> result(leading.count());
  if (result.empty()) return result;
  Index filled = 1;
  for (int axis = rank - 1; axis >= 0; filled *= shape.sizes[axis--]) {
    for (Index at = filled; at < filled * shape.sizes[axis]; ++at) {
      result[at] = result[at - filled] + strides[axis];
    }
  }
  return result;
}

void Array::refuse_floats(const char* name) const {
  if (is_float() && shape.count() > 0) {
    throw py::type_error(text(name, " must be integers, got floats"));
  }
}

std::vector<double> Array::to_doubles() const {
  std::vector<double> result(shape.count());
  if (result.empty()) return result;
  const Index width = shape.rank ? shape.sizes[shape.rank - 1] : 1;
  if (shape.rank <= 1) {
    table().to_float64(run(), width, result.data());
    return result;
  }
  double* to = result.data();
  for (const Index offset : offsets(shape.rank - 1)) {
    table().to_float64(run(offset), width, to);
    to += width;
  }
  return result;
}

bool is_array(py::handle value) {
  return py::type::handle_of(value).is(ndarray()) || PyCapsule_CheckExact(value.ptr());
}

std::optional<Array> view_array(const char* name, py::handle value) {
  if (!is_array(value)) return {};
  if (PyCapsule_IsValid(value.ptr(), kArrayCapsule))
    return from_capsule<Array>(kArrayCapsule, value);
  Array array;
  array.owner = py::reinterpret_borrow<py::object>(value);
  const bool known = PyCapsule_CheckExact(value.ptr())
                         ? view_dlpack(array, name, tensor_in_capsule(value))
                         : view_numpy(array, name);
  if (!known || !accept(array)) return {};
  return array;
}

std::optional<Array> view_tensor(const char* name, const DlTensor& tensor) {
  Array array;
  if (!view_dlpack(array, name, &tensor) || !accept(array)) return {};
  return array;
}

py::capsule array_capsule(Array array) { return to_capsule(kArrayCapsule, std::move(array)); }

Array read_array(const char* name, py::handle value) {
  std::optional<Array> array = view_array(name, value);
  if (!array) throw NotPlain{};
  return std::move(*array);
}

}  // namespace rk
