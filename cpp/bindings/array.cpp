#include "bindings/array.h"

#include <pybind11/numpy.h>

#include <algorithm>
#include <cstddef>

#include "core/dispatch.h"

namespace rk {
namespace {

// The head of a DLPack capsule, a stable C ABI.
struct DlTensor {
  void* data;
  std::int32_t device_type, device_id, rank;
  std::uint8_t code, bits;
  std::uint16_t lanes;
  std::int64_t *shape, *strides;
  std::uint64_t byte_offset;
};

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

// The capsule is only borrowed: it releases the tensor when it is dropped.
bool view_tensor(Array& array, const char* name) {
  const auto* source = static_cast<DlTensor*>(PyCapsule_GetPointer(array.owner.ptr(), "dltensor"));
  if (!source) throw py::error_already_set();
  array.is_tensor = true;
  constexpr char kKinds[] = "iuf?B?b";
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

bool readable_in_place(const Array& array) {
  if (array.shape.count() == 0) return true;
  auto bits = reinterpret_cast<std::uintptr_t>(array.data);
  for (int axis = 0; axis < array.shape.rank; ++axis) {
    if (array.shape.sizes[axis] > 1) bits |= static_cast<std::uintptr_t>(array.strides[axis]);
  }
  const int last = array.shape.rank - 1;
  return array.data && bits % array.item_size == 0 &&
         (last < 0 || array.shape.sizes[last] == 1 || array.strides[last] == array.item_size);
}

bool view(Array& array, const char* name, py::object source) {
  array.owner = std::move(source);
  const bool known = PyCapsule_CheckExact(array.owner.ptr())
                         ? view_tensor(array, name)
                         : py::isinstance<py::array>(array.owner) && view_numpy(array, name);
  return known && readable_in_place(array);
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

std::vector<double> Array::to_doubles() const {
  std::vector<double> result(shape.count());
  if (result.empty()) return result;
  const Index width = shape.rank ? shape.sizes[shape.rank - 1] : 1;
  if (shape.rank <= 1) {
    table().decode(dtype, data, width, result.data());
    return result;
  }
  double* to = result.data();
  for (const Index offset : offsets(shape.rank - 1)) {
    table().decode(dtype, data + offset, width, to);
    to += width;
  }
  return result;
}

py::object exported(const char* name, py::handle value) {
  const bool plain = py::type::handle_of(value).is(hooks().ndarray_type);
  return plain ? py::reinterpret_borrow<py::object>(value) : hooks().export_array(value, name);
}

Array read_array(const char* name, py::handle value, py::object its_export) {
  Array array;
  if (view(array, name, std::move(its_export)) ||
      view(array, name, hooks().export_array(value, name, true))) {
    // An empty array's strides and pointer mean nothing, and a null pointer means "absent".
    static std::max_align_t nothing;
    if (array.shape.count() == 0) {
      array.data = reinterpret_cast<char*>(&nothing);
      std::fill_n(array.strides, Shape::kMaxRank, 0);
    }
    return array;
  }
  throw py::type_error(text(name, " must hold real numbers in memory, got ", type_name(value)));
}

Array new_array(const Shape& shape, Dtype dtype, bool zeroed) {
  using Api = py::detail::npy_api;
  constexpr int kHalf = 23;
  int type = Api::NPY_INT64_, size = 8;
  if (dtype == Dtype::kFloat64) type = Api::NPY_DOUBLE_;
  if (dtype == Dtype::kFloat32) type = Api::NPY_FLOAT_, size = 4;
  if (dtype == Dtype::kFloat16) type = kHalf, size = 2;
  if (dtype == Dtype::kBfloat16) type = Api::NPY_INT16_, size = 2;
  if (dtype == Dtype::kUint8) type = Api::NPY_BOOL_, size = 1;

  // NumPy asks for huge pages, which makes large results several times cheaper than torch's.
  Array array;
  if (zeroed) {
    py::tuple sizes(shape.rank);
    for (int axis = 0; axis < shape.rank; ++axis) sizes[axis] = shape.sizes[axis];
    array.owner = hooks().zeros(sizes, py::dtype(type));
  } else {
    Py_intptr_t sizes[Shape::kMaxRank];
    std::copy_n(shape.sizes, shape.rank, sizes);
    array.owner = py::reinterpret_steal<py::object>(
        Api::get().PyArray_NewFromDescr_(Api::get().PyArray_Type_, py::dtype(type).release().ptr(),
                                         shape.rank, sizes, nullptr, nullptr, 0, nullptr));
    if (!array.owner) throw py::error_already_set();
  }
  array.data = py::detail::array_proxy(array.owner.ptr())->data;
  array.dtype = dtype;
  array.item_size = size;
  array.shape = shape;
  return array;
}

py::object to_python(const Array& array, bool as_tensor) {
  return as_tensor ? hooks().to_tensor(array.owner, array.dtype == Dtype::kBfloat16) : array.owner;
}

}  // namespace rk
