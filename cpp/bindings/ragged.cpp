// The native half of Ragged: its offsets, held in a capsule.
#include <algorithm>

#include "bindings/operand.h"

namespace rk {
namespace {

constexpr const char* kOffsetsCapsule = "rlhf_kernels.offsets";

py::capsule to_capsule(const Offsets& offsets) {
  auto held = std::make_unique<Offsets>(offsets);
  py::capsule capsule(held.get(), kOffsetsCapsule, [](PyObject* self) {
    delete static_cast<Offsets*>(PyCapsule_GetPointer(self, kOffsetsCapsule));
  });
  held.release();
  return capsule;
}

const Offsets& from_capsule(py::handle capsule) {
  void* held = PyCapsule_GetPointer(capsule.ptr(), kOffsetsCapsule);
  if (!held) throw py::error_already_set();
  return *static_cast<Offsets*>(held);
}

// Row boundaries from `offsets`, or from `lengths`.
py::capsule make_offsets(py::handle value, bool from_lengths, Index value_count) {
  const char* name = from_lengths ? "lengths" : "offsets";
  const Array array = read_array(name, value);
  if (array.shape.rank != 1) {
    throw py::value_error(text(name, " must be 1-D, got shape ", array.shape.str()));
  }
  if (array.is_float() && array.shape.count() > 0) {
    throw py::type_error(text(name, " must be integers, got floats"));
  }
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
  if (const Offsets same = latest.lock(); same && *same == *offsets) return to_capsule(same);
  latest = offsets;
  return to_capsule(offsets);
}

py::object copy_offsets(py::handle capsule) {
  const Offsets offsets = from_capsule(capsule);
  const Array array = new_array({1, {static_cast<Index>(offsets->size())}}, Dtype::kInt64);
  std::copy(offsets->begin(), offsets->end(), reinterpret_cast<Index*>(array.data));
  return array.owner;
}

py::object pack_rows(py::handle rows) {
  Operand operand = read_operand("rows", rows, Gradient::kExpected);
  if (operand.layout == Layout::kDense && operand.array.shape.count() == 0) {
    operand.offsets = std::make_shared<std::vector<Index>>(1);
  } else if (operand.layout != Layout::kRows) {
    throw py::type_error("rows must be a list of lists or of 1-D arrays, got " +
                         operand.describe());
  }
  if (operand.fits_float32) {
    operand.array.owner = operand.array.owner.attr("astype")("float32");
  }
  return new_ragged(to_python(operand.array, operand.array.is_tensor), operand.offsets);
}

}  // namespace

py::object new_ragged(py::object values, const Offsets& offsets) {
  static const py::handle wrap = PyUnicode_InternFromString("_wrap");
  return hooks().ragged_type.attr(wrap)(values, to_capsule(offsets));
}

Operand read_ragged(const char* name, py::handle ragged) {
  static const py::handle values = PyUnicode_InternFromString("_values");
  static const py::handle bounds = PyUnicode_InternFromString("_bounds");
  const py::object capsule = ragged.attr(bounds), source = ragged.attr(values);
  Operand operand{name, Layout::kPacked, read_array(name, source), from_capsule(capsule)};
  if (operand.array.shape != Shape{1, {operand.offsets->back()}}) {
    throw py::value_error(text(name, ": its offsets cover ", operand.offsets->back(),
                               " tokens, but its values now have shape ",
                               operand.array.shape.str()));
  }
  operand.gives_float64 = operand.array.dtype == Dtype::kFloat64;
  return operand;
}

void bind_ragged(py::module_& module) {
  module.def("make_offsets", make_offsets);
  module.def("copy_offsets", copy_offsets);
  module.def("pack_rows", pack_rows);
}

}  // namespace rk
