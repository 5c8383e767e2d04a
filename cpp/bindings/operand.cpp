#include "bindings/operand.h"

#include <pybind11/numpy.h>

namespace rk {

std::string Operand::describe() const {
  if (is_ragged()) return layout == Layout::kPacked ? "a Ragged" : "a list of rows";
  return array.shape.rank ? "shape " + array.shape.str() : "a single number";
}

namespace {

// Data frames keep their rows, and numbers among Nones, in arrays of objects.
Operand read_objects(const char* name, const py::array& objects, Gradient gradient) {
  const bool padded = objects.ndim() == 2;
  Operand operand = read_list(name, objects.attr("tolist")(), gradient);
  if (padded && operand.is_ragged()) {
    const Index width = (*operand.offsets)[1];
    operand.array.shape = {2, {operand.row_count(), width}};
    operand.array.strides[0] = width * sizeof(double);
    operand.layout = Layout::kDense;
  }
  return operand;
}

}  // namespace

Operand read_operand(const char* name, py::handle value, Gradient gradient) {
  if (PyList_Check(value.ptr()) || PyTuple_Check(value.ptr())) {
    return read_list(name, value, gradient);
  }
  if (PyObject_TypeCheck(value.ptr(), reinterpret_cast<PyTypeObject*>(hooks().ragged_type.ptr()))) {
    return read_ragged(name, value);
  }
  py::object source = exported(name, value);
  if (py::isinstance<py::array>(source)) {
    const auto array = py::reinterpret_borrow<py::array>(source);
    if (array.ndim() > 0 && array.dtype().kind() == 'O') return read_objects(name, array, gradient);
  }
  Operand operand{name, Layout::kDense, read_array(name, value, std::move(source)), nullptr};
  operand.gives_float64 = operand.array.dtype == Dtype::kFloat64;
  return operand;
}

}  // namespace rk
