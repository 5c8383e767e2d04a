#include "bindings/results.h"

#include <pybind11/stl.h>

#include <algorithm>
#include <cstring>

#include "bindings/allocator.h"
#include "bindings/gil.h"
#include "core/runtime/parallel.h"
#include "core/runtime/pool.h"

namespace rk {
namespace {

// The array, and whether it is zeroed.
std::pair<py::array, bool> allocate(const Shape& shape, const py::dtype& type, bool prefers_zeros) {
  py::array::ShapeContainer sizes(shape.sizes, shape.sizes + shape.rank);
  const bool is_large = shape.count() >= Index{kSmallestBlock} / type.itemsize();
  if (is_large && pool_limit() > 0) {
    // A few used pages would make us write zeros to all the fresh ones too.
    if (prefers_zeros && Index(2 * kept_bytes()) / type.itemsize() < shape.count()) release_kept();
    return pooled_array(type, std::move(sizes));
  }
  if (!is_large || !prefers_zeros) return {py::array(type, std::move(sizes)), false};
  return {py::module_::import("numpy").attr("zeros")(*sizes, type), true};
}

Shape shape_of(const std::vector<Index>& sizes) {
  Shape shape;
  for (const Index size : sizes) {
    if (size < 0 || shape.rank == 2) throw py::value_error("expected one or two sizes");
    shape.sizes[shape.rank++] = size;
  }
  return shape;
}

py::array zeros(const std::vector<Index>& sizes, const py::dtype& type) {
  auto [array, is_zeroed] = allocate(shape_of(sizes), type, true);
  if (is_zeroed) return array;
  constexpr Index kStretch = 1 << 16;
  char* const data = static_cast<char*>(array.mutable_data());
  const Index bytes = array.nbytes();
  {
    const WithoutGil released(bytes / 4);
    parallel_for((bytes + kStretch - 1) / kStretch, bytes / 4, [=](Index begin, Index end) {
      std::memset(data + begin * kStretch, 0, std::min(end * kStretch, bytes) - begin * kStretch);
    });
  }
  return array;
}

}  // namespace

NewArray new_array(const Shape& shape, Dtype dtype, bool prefers_zeros) {
  const py::dtype type = dtype == Dtype::kFloat64    ? py::dtype::of<double>()
                         : dtype == Dtype::kFloat32  ? py::dtype::of<float>()
                         : dtype == Dtype::kFloat16  ? py::dtype("float16")
                         : dtype == Dtype::kBfloat16 ? py::dtype::of<std::int16_t>()
                         : dtype == Dtype::kInt8     ? py::dtype::of<std::int8_t>()
                         : dtype == Dtype::kUint8    ? py::dtype::of<bool>()
                                                     : py::dtype::of<Index>();
  auto [owner, is_zeroed] = allocate(shape, type, prefers_zeros);
  char* const data = static_cast<char*>(owner.mutable_data());
  NewArray array{{std::move(owner), data, dtype, static_cast<int>(type.itemsize()), shape},
                 is_zeroed};
  if (shape.rank > 0) array.strides[shape.rank - 1] = array.item_size;
  return array;
}

py::array empty_array(const Shape& shape, const py::dtype& type) {
  return allocate(shape, type, false).first;
}

void bind_results(py::module_& module) {
  module.def("empty", [](const std::vector<Index>& sizes, const py::dtype& type) {
    return empty_array(shape_of(sizes), type);
  });
  module.def("zeros", zeros);
  module.def("set_pool_limit", set_pool_limit);
  module.def("release_kept", release_kept);
  module.def("pool_limit", pool_limit);
  module.def("kept_bytes", kept_bytes);
}

}  // namespace rk
