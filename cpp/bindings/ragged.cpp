// The native half of Ragged: its base class, and its offsets, held in a capsule.
#include <pybind11/gil_safe_call_once.h>
#include <pybind11/numpy.h>

#include <algorithm>

#include "bindings/call.h"
#include "bindings/capsule.h"

namespace rk {
namespace {

constexpr const char* kOffsetsCapsule = "rlhf_kernels.offsets";

struct PackedClass {
  py::object type;
  py::str values, bounds;  // the names of its slots
};

const PackedClass& packed_class() {
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<PackedClass> storage;
  const auto make = [] {
    const py::object intern = py::module_::import("sys").attr("intern");
    const py::str values = intern("_values"), bounds = intern("_bounds");
    const py::dict body(py::arg("__slots__") = py::make_tuple(values, bounds),
                        py::arg("__module__") = "rlhf_kernels._core");
    const py::handle metaclass(reinterpret_cast<PyObject*>(&PyType_Type));
    return PackedClass{metaclass("Packed", py::tuple(), body), values, bounds};
  };
  return storage.call_once_and_store_result(make).get_stored();
}

// Row boundaries from `offsets`, or from `lengths`, as a plain array.
py::capsule make_offsets(py::handle value, bool from_lengths, Index value_count) {
  const char* name = from_lengths ? "lengths" : "offsets";
  const Array array = read_array(name, value);
  if (array.shape.rank != 1) {
    throw py::value_error(text(name, " must be 1-D, got shape ", array.shape.str()));
  }
  array.refuse_floats(name);
  const std::vector<double> entries = array.to_doubles();
  if (!from_lengths && (entries.empty() || entries[0] != 0)) {
    throw py::value_error(entries.empty() ? "offsets must start at 0, got none"
                                          : text("offsets must start at 0, got ", entries[0]));
  }
  auto offsets = std::make_shared<std::vector<Index>>(entries.size() + from_lengths);
  double end = 0;
  for (std::size_t row = 0; row + 1 < offsets->size(); ++row) {
    const double length = from_lengths ? entries[row] : entries[row + 1] - end;
    if (length < 0) {
      throw py::value_error(
          text(from_lengths ? "lengths must not be negative" : "offsets must not decrease",
               ", but response ", row, " has length ", length));
    }
    end += length;
    (*offsets)[row + 1] = static_cast<Index>(std::min(end, 0x1p53));
  }
  if (end != static_cast<double>(value_count) || offsets->back() != value_count) {
    throw py::value_error(
        text(name, " cover ", offsets->back(), " tokens, but there are ", value_count, " values"));
  }
  // A batch's columns are usually made one after another. If they share their offsets, no call has
  // to compare them. The GIL guards this.
  static std::weak_ptr<const std::vector<Index>> latest;
  if (const Offsets same = latest.lock(); same && *same == *offsets) return bounds_of(same);
  latest = offsets;
  return bounds_of(offsets);
}

py::object copy_offsets(py::handle capsule) {
  const Offsets offsets = offsets_of(capsule);
  const Array array = new_array({1, {static_cast<Index>(offsets->size())}}, Dtype::kInt64);
  std::copy(offsets->begin(), offsets->end(), reinterpret_cast<Index*>(array.data));
  return array.owner;
}

py::object gather_rows(const Operand& operand) {
  const Array packed = new_array(operand.array.shape, operand.array.dtype);
  const std::vector<Index>& offsets = *operand.offsets;
  for (std::size_t row = 0; row < operand.rows.size(); ++row) {
    const Index start = offsets[row], length = offsets[row + 1] - start;
    check_signals();
    const Run from = operand.rows[row].from(start);
    if (packed.dtype == Dtype::kFloat32) {
      table().to_float32(from, length, reinterpret_cast<float*>(packed.data) + start);
    } else {
      table().to_float64(from, length, reinterpret_cast<double*>(packed.data) + start);
    }
  }
  return packed.owner;
}

// Copies a list of rows, or returns NotImplemented if it is not plain.
py::object pack_rows(const char* name, py::handle rows) try {
  if (!looks_plain(rows)) return not_implemented();
  Operand operand = read_operand(name, rows);
  if (operand.layout == Layout::kDense && operand.array.shape.count() == 0) {
    operand.offsets = std::make_shared<std::vector<Index>>(operand.row_count() + 1);
    operand.array = new_array({1, {0}}, float_type(operand.gives_float64));
  } else if (operand.layout != Layout::kRows) {
    throw py::type_error(
        text(name, " must be a list of lists or of 1-D arrays, got ", operand.describe()));
  }
  return packed_result(operand.rows.empty() ? operand.array.owner : gather_rows(operand),
                       operand.offsets);
} catch (const NotPlain&) {
  return not_implemented();
}

// A packed copy of some rows of `source`, which keep their bits. Row i begins at starts[i],
// and its tokens lie `step` apart.
py::array copy_rows(const py::array& source, const py::array_t<Index, py::array::c_style>& starts,
                    Index step, py::handle bounds) {
  const Offsets held = offsets_of(bounds);
  const std::vector<Index>&offsets = *held, from(starts.data(), starts.data() + starts.size());
  const Index size = source.itemsize(), count = static_cast<Index>(from.size());
  bool fits = source.ndim() == 1 && (source.flags() & py::array::c_style) &&
              from.size() + 1 == offsets.size();
  for (Index row = 0; fits && row < count; ++row) {
    const Index length = offsets[row + 1] - offsets[row], last = from[row] + (length - 1) * step;
    fits = length == 0 ||
           (std::min(from[row], last) >= 0 && std::max(from[row], last) < source.size());
  }
  if (!fits) throw py::value_error("the values no longer match their offsets");

  py::array copy = empty_array({1, {offsets.back()}}, source.dtype());
  const char* const tokens = static_cast<const char*>(source.data());
  char* const to = static_cast<char*>(copy.mutable_data());
  const WithoutGil released(offsets.back());
  parallel_for(count, offsets.back(), [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      const Index length = offsets[row + 1] - offsets[row], run = step == 1 ? length : 1;
      for (Index at = 0; at < length; at += run) {
        std::copy_n(tokens + (from[row] + at * step) * size, run * size,
                    to + (offsets[row] + at) * size);
      }
    }
  });
  return copy;
}

}  // namespace

py::capsule bounds_of(const Offsets& offsets) { return to_capsule(kOffsetsCapsule, offsets); }

const Offsets& offsets_of(py::handle capsule) {
  return from_capsule<Offsets>(kOffsetsCapsule, capsule);
}

bool is_packed(py::handle value) {
  return PyObject_TypeCheck(value.ptr(),
                            reinterpret_cast<PyTypeObject*>(packed_class().type.ptr()));
}

py::object packed_values(py::handle packed) { return packed.attr(packed_class().values); }

py::object packed_like(py::handle packed, py::handle values) {
  const PackedClass& packed_type = packed_class();
  py::object like = packed_type.type();
  like.attr(packed_type.values) = values;
  like.attr(packed_type.bounds) = packed.attr(packed_type.bounds);
  return like;
}

py::tuple packed_result(py::object values, const Offsets& offsets) {
  return py::make_tuple(std::move(values), bounds_of(offsets));
}

Operand read_packed(const char* name, py::handle packed) {
  const py::object capsule = packed.attr(packed_class().bounds);
  Operand operand{name, Layout::kPacked, read_array(name, packed_values(packed)),
                  offsets_of(capsule)};
  if (operand.array.shape != Shape{1, {operand.offsets->back()}}) {
    throw py::value_error(text(name, ": its offsets cover ", operand.offsets->back(),
                               " tokens, but its values now have shape ",
                               operand.array.shape.str()));
  }
  operand.gives_float64 = operand.array.dtype == Dtype::kFloat64;
  return operand;
}

void bind_ragged(py::module_& module) {
  module.attr("Packed") = packed_class().type;
  module.def("make_offsets", make_offsets);
  module.def("copy_offsets", copy_offsets);
  module.def("pack_rows", pack_rows);
  module.def("copy_rows", copy_rows);
}

}  // namespace rk
