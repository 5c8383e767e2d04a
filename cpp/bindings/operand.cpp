#include "bindings/operand.h"

namespace rk {

std::string Operand::describe() const {
  if (is_ragged()) return layout == Layout::kPacked ? "a Ragged" : "a list of rows";
  return array.shape.rank ? "shape " + array.shape.str() : "a single number";
}

namespace {

constexpr int kListDepth = 2;  // rows, then tokens; deeper lists are refused when they are read

bool items_are_plain(const char* name, py::handle list, int depth) {
  check_signals();
  // Looking at an item can run Python code that changes the list, so its size is read each time.
  for (Index at = 0; at < PySequence_Fast_GET_SIZE(list.ptr()); ++at) {
    PyObject* const* slot = PySequence_Fast_ITEMS(list.ptr()) + at;
    prefetch_later_items(slot);
    if (PyFloat_CheckExact(*slot)) continue;
    const auto item = py::reinterpret_borrow<py::object>(*slot);
    const bool plain = is_list(item) ? depth == 1 || items_are_plain(name, item, depth - 1)
                                     : !is_array_like(item) || view_array(name, item);
    if (!plain) return false;
  }
  return true;
}

}  // namespace

bool is_array_like(py::handle item) {
  PyObject* const object = item.ptr();
  if (PyFloat_Check(object) || PyLong_Check(object) || PyUnicode_Check(object)) return false;
  return is_array(item) || (!item.is_none() && py::hasattr(item, "ndim"));
}

bool is_plain(const char* name, py::handle value) {
  if (is_list(value)) return items_are_plain(name, value, kListDepth);
  if (is_packed(value)) return view_array(name, packed_values(value)).has_value();
  return value.is_none() || PyFloat_CheckExact(value.ptr()) || viewed_rows(value) ||
         view_array(name, value);
}

bool looks_plain(py::handle value) {
  if (value.is_none() || is_array(value) || PyFloat_CheckExact(value.ptr())) return true;
  if (is_packed(value)) return is_array(packed_values(value));
  if (!is_list(value)) return false;
  if (PySequence_Fast_GET_SIZE(value.ptr()) == 0) return true;
  const auto first = py::reinterpret_borrow<py::object>(PySequence_Fast_GET_ITEM(value.ptr(), 0));
  return is_list(first) || is_array(first) || !is_array_like(first);
}

Operand read_operand(const char* name, py::handle value) {
  if (is_list(value)) return read_list(name, value);
  if (is_packed(value)) return read_packed(name, value);
  if (const Operand* viewed = viewed_rows(value)) {
    Operand operand = *viewed;
    operand.name = name;
    return operand;
  }
  if (value.is_none()) throw py::type_error(text(name, " must hold real numbers, got NoneType"));
  if (PyFloat_CheckExact(value.ptr())) {
    Operand number{name, Layout::kDense, new_array({}, Dtype::kFloat64), nullptr};
    *reinterpret_cast<double*>(number.array.data) = PyFloat_AS_DOUBLE(value.ptr());
    return number;
  }
  Operand operand{name, Layout::kDense, read_array(name, value), nullptr};
  operand.gives_float64 = operand.array.dtype == Dtype::kFloat64;
  return operand;
}

}  // namespace rk
