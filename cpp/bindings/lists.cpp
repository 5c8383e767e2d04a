// Walks Python lists. An element's __float__ may run any code, even code that changes the list, so
// no item pointer is kept across such a call.
#include <cmath>

#include "bindings/operand.h"
#include "core/dispatch.h"

namespace rk {
namespace {

bool is_list(py::handle value) { return PyList_Check(value.ptr()) || PyTuple_Check(value.ptr()); }

bool is_row(py::handle value) {
  if (is_list(value)) return true;
  if (PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr())) return false;
  return py::getattr(value, "ndim", py::int_(0)).not_equal(py::int_(0));
}

class ListReader {
 public:
  ListReader(Operand& operand, Gradient gradient) : operand_(operand), gradient_(gradient) {}

  void read_flat(py::handle list) {
    const Index count = PySequence_Fast_GET_SIZE(list.ptr());
    copy_numbers(list, count, -1, allocate(count));
  }

  void read_rows(py::handle list) {
    const Index count = PySequence_Fast_GET_SIZE(list.ptr());
    std::vector<py::object> rows;
    rows.reserve(count);
    for (Index row = 0; row < count; ++row) {
      rows.push_back(py::reinterpret_borrow<py::object>(PySequence_Fast_GET_ITEM(list.ptr(), row)));
    }
    auto offsets = std::make_shared<std::vector<Index>>(count + 1);
    for (Index row = 0; row < count; ++row) {
      (*offsets)[row + 1] = (*offsets)[row] + row_length(rows[row], row);
    }

    double* values = allocate(offsets->back());
    bool narrow = false, wide = false, wide_integers = false;
    for (Index row = 0; row < count; ++row) {
      const Index start = (*offsets)[row], length = (*offsets)[row + 1] - start;
      if (is_list(rows[row])) {
        copy_numbers(rows[row], length, row, values + start);
        wide |= length > 0;
        continue;
      }
      const Array array = copy_array(rows[row], length, row, values + start);
      narrow |= array.dtype != Dtype::kFloat64;
      wide |= array.dtype == Dtype::kFloat64 && length > 0;
      wide_integers |= !array.is_float() && array.needs_float64();
    }
    operand_.layout = Layout::kRows;
    operand_.offsets = std::move(offsets);
    operand_.gives_float64 = wide || !narrow;
    operand_.fits_float32 = !operand_.gives_float64 && !wide_integers;
  }

 private:
  double* allocate(Index count) {
    operand_.array = new_array({1, {count}}, Dtype::kFloat64);
    operand_.array.strides[0] = sizeof(double);
    return reinterpret_cast<double*>(operand_.array.data);
  }

  Index row_length(py::handle value, Index row) const {
    if (is_list(value)) return PySequence_Fast_GET_SIZE(value.ptr());
    if (!is_row(value)) {
      throw py::type_error(text(operand_.name, ": response ", row,
                                " must be a list or a 1-D array, got ", type_name(value)));
    }
    const auto length = static_cast<Index>(py::len(value));
    if (length > Index{1} << 40) throw std::bad_alloc();  // and the sum cannot overflow
    return length;
  }

  [[noreturn]] void changed() const {
    throw py::value_error(text(operand_.name, " changed size while it was being read"));
  }

  Array view(py::handle value) {
    if (gradient_ == Gradient::kExpected) hooks().refuse_gradient(value, operand_.name);
    Array array = read_array(operand_.name, value);
    operand_.array.is_tensor |= array.is_tensor;
    return array;
  }

  Array copy_array(py::handle value, Index length, Index row, double* to) {
    Array array = view(value);
    if (array.shape.rank != 1) {
      throw py::value_error(
          text(operand_.name, ": response ", row, " must be 1-D, got shape ", array.shape.str()));
    }
    if (array.shape.sizes[0] != length) changed();
    table().decode(array.dtype, array.data, length, to);
    return array;
  }

  // `row` is -1 for a flat list.
  void copy_numbers(py::handle list, Index count, Index row, double* to) {
    for (Index at = 0; at < count;) {
      if (!is_list(list) || PySequence_Fast_GET_SIZE(list.ptr()) != count) changed();
      PyObject** items = PySequence_Fast_ITEMS(list.ptr());
      for (; at < count && PyFloat_CheckExact(items[at]); ++at) {
        prefetch_later_items(items + at);
        to[at] = PyFloat_AS_DOUBLE(items[at]);
      }
      if (at == count) break;
      to[at] = other_number(py::reinterpret_borrow<py::object>(items[at]), row, at);
      ++at;
    }
    if (PySequence_Fast_GET_SIZE(list.ptr()) != count) changed();
  }

  double other_number(const py::object& item, Index row, Index at) {
    const auto place = [&] {
      return row < 0 ? text(operand_.name, " at response ", at)
                     : text(operand_.name, " at response ", row, ", token ", at);
    };
    PyObject* const object = item.ptr();
    if (item.is_none()) return NAN;
    const PyNumberMethods* methods = Py_TYPE(object)->tp_as_number;
    if (!PyLong_Check(object) && !PyFloat_Check(object) && py::hasattr(item, "ndim")) {
      if (!is_row(item) && !PyUnicode_Check(object)) return view(item).to_doubles().at(0);
    } else if (methods && (methods->nb_float || methods->nb_index) && !PyComplex_Check(object)) {
      const double value = PyFloat_AsDouble(object);
      if (value != -1 || !PyErr_Occurred()) return value;
      if (!PyErr_ExceptionMatches(PyExc_OverflowError)) throw py::error_already_set();
      PyErr_Clear();
      throw py::value_error(place() + " is too large for a float");
    }
    throw py::type_error(text(place(), " must be a number, got ", type_name(item)));
  }

  Operand& operand_;
  const Gradient gradient_;
};

}  // namespace

Operand read_list(const char* name, py::handle list, Gradient gradient) {
  Operand operand{name, Layout::kDense, {}, nullptr};
  ListReader reader(operand, gradient);
  if (PySequence_Fast_GET_SIZE(list.ptr()) > 0 &&
      is_row(py::reinterpret_borrow<py::object>(PySequence_Fast_GET_ITEM(list.ptr(), 0)))) {
    reader.read_rows(list);
  } else {
    reader.read_flat(list);
  }
  return operand;
}

}  // namespace rk
