#include "bindings/operand.h"

#include <pybind11/numpy.h>

namespace rk {

std::string Operand::describe() const {
  if (is_ragged()) return layout == Layout::kPacked ? "a Ragged" : "a list of rows";
  return array.shape.rank ? "shape " + array.shape.str() : "a single number";
}

Operand read_operand(const char* name, py::handle value, Gradient gradient) {
  if (py::type::handle_of(value).is(hooks().ndarray_type)) {
    const auto array = py::reinterpret_borrow<py::array>(value);
    // Rows out of a data frame come as an array of objects.
    if (array.ndim() > 0 && array.dtype().kind() == 'O') {
      return read_list(name, array.attr("tolist")(), gradient);
    }
  } else if (PyList_Check(value.ptr()) || PyTuple_Check(value.ptr())) {
    return read_list(name, value, gradient);
  } else if (PyObject_TypeCheck(value.ptr(),
                                reinterpret_cast<PyTypeObject*>(hooks().ragged_type.ptr()))) {
    return read_ragged(name, value);
  }
  Operand operand{name, Layout::kDense, read_array(name, value), nullptr};
  operand.gives_float64 = operand.array.dtype == Dtype::kFloat64;
  return operand;
}

}  // namespace rk
