// Walks Python lists. An element's __float__ may run any code, even code that changes the list, so
// no item pointer is kept across such a call.
#include <cmath>
#include <cstring>

#include "bindings/capsule.h"
#include "bindings/operand.h"

namespace rk {
namespace {

constexpr const char* kRowsCapsule = "rlhf_kernels.rows";

// An array or a tensor keeps its shape behind the first few pointers of its object, and missing the
// cache on that is much of the cost of a row. A wrong guess here only wastes a prefetch.
void prefetch_description(py::handle row) {
  constexpr int kFields = 3, kBytes = 192;
  std::uintptr_t fields[kFields];
  if (Py_TYPE(row.ptr())->tp_basicsize < Index{sizeof(PyObject) + sizeof fields}) return;
  std::memcpy(fields, row.ptr() + 1, sizeof fields);
  for (const std::uintptr_t field : fields) {
    for (int at = 0; field && at < kBytes; at += 64)
      __builtin_prefetch(reinterpret_cast<const void*>(field + at));
  }
}

class ListReader {
 public:
  explicit ListReader(Operand& operand) : operand_(operand) {}

  bool is_row(py::handle item) const {
    return is_list(item) || (is_array_like(item) && read_array(operand_.name, item).shape.rank > 0);
  }

  void read_flat(py::handle list) {
    const Index count = PySequence_Fast_GET_SIZE(list.ptr());
    copy_numbers(list, count, -1, allocate(count));
  }

  void read_rows(py::handle list) {
    const auto items = py::reinterpret_steal<py::tuple>(
        PyList_Check(list.ptr()) ? PyList_AsTuple(list.ptr())
                                 : PyTuple_GetSlice(list.ptr(), 0, PY_SSIZE_T_MAX));
    if (!items) throw py::error_already_set();
    read_rows(items, [this](py::handle item, Index row) { return view_row(item, row); });
  }

  // Arrays stay where they lie, as view(item, row) finds them. Lists of numbers are copied, end to
  // end, as float64.
  template <class View>
  void read_rows(const py::tuple& items, View view) {
    const Index count = static_cast<Index>(items.size());
    const auto item = [&](Index row) { return py::handle(PyTuple_GET_ITEM(items.ptr(), row)); };
    operand_.row_owners = items;
    auto offsets = std::make_shared<std::vector<Index>>(count + 1);
    std::vector<Run> rows(count);
    Index numbers = 0;
    bool narrow = false, wide = false, wide_integers = false;
    for (Index row = 0; row < count; ++row) {
      Index length;
      if (is_list(item(row))) {
        numbers += length = PySequence_Fast_GET_SIZE(item(row).ptr());
      } else {
        constexpr Index kAhead = 4;
        if (row + kAhead < count) prefetch_description(item(row + kAhead));
        const Array array = view(item(row), row);
        length = array.shape.sizes[0];
        if (length > Index{1} << 40) throw std::bad_alloc();  // so that their sum cannot overflow
        rows[row] = array.run().from(-(*offsets)[row]);
        narrow |= array.dtype != Dtype::kFloat64;
        wide |= array.dtype == Dtype::kFloat64 && length > 0;
        wide_integers |= !array.is_float() && array.needs_float64();
      }
      (*offsets)[row + 1] = (*offsets)[row] + length;
    }

    allocate(numbers);
    Array& array = operand_.array;
    for (Index row = 0, copied = 0; row < count; ++row) {
      if (rows[row].item_size) continue;
      check_signals();
      const Index start = (*offsets)[row], length = (*offsets)[row + 1] - start;
      copy_numbers(item(row), length, row, reinterpret_cast<double*>(array.data) + copied);
      rows[row] = array.run().from(copied - start);
      copied += length;
    }
    operand_.layout = Layout::kRows;
    operand_.gives_float64 = wide || numbers > 0 || !narrow;
    if (numbers < offsets->back() || !operand_.gives_float64) {
      operand_.rows = std::move(rows);
      array.shape.sizes[0] = offsets->back();
      array.dtype = float_type(operand_.gives_float64 || wide_integers);
    }
    operand_.offsets = std::move(offsets);
  }

 private:
  double* allocate(Index count) {
    operand_.array = new_array({1, {count}}, Dtype::kFloat64);
    return reinterpret_cast<double*>(operand_.array.data);
  }

  Array view_row(py::handle value, Index row) const {
    std::optional<Array> array = view_array(operand_.name, value);
    if (!array && is_array_like(value)) throw NotPlain{};
    if (!array || array->shape.rank == 0) {
      throw py::type_error(text(operand_.name, ": response ", row,
                                " must be a list or a 1-D array, got ", type_name(value)));
    }
    if (array->shape.rank != 1) {
      throw py::value_error(
          text(operand_.name, ": response ", row, " must be 1-D, got shape ", array->shape.str()));
    }
    return std::move(*array);
  }

  [[noreturn]] void changed() const {
    throw py::value_error(text(operand_.name, " changed size while it was being read"));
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
      for (int overflow; at < count && PyLong_CheckExact(items[at]); ++at) {  // such as token ids
        prefetch_later_items(items + at);
        to[at] = static_cast<double>(PyLong_AsLongLongAndOverflow(items[at], &overflow));
        if (overflow) break;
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
    const bool converts = methods && (methods->nb_float || methods->nb_index);
    if (is_array_like(item)) {
      const Array array = read_array(operand_.name, item);
      if (array.shape.rank == 0) return array.to_doubles()[0];
      throw py::type_error(text(place(), " must be a number, got shape ", array.shape.str()));
    }
    if (converts && !PyComplex_Check(object) && !PyUnicode_Check(object)) {
      const double value = PyFloat_AsDouble(object);
      if (value != -1 || !PyErr_Occurred()) return value;
      if (!PyErr_ExceptionMatches(PyExc_OverflowError)) throw py::error_already_set();
      PyErr_Clear();
      throw py::value_error(place() + " is too large for a float");
    }
    throw py::type_error(text(place(), " must be a number, got ", type_name(item)));
  }

  Operand& operand_;
};

}  // namespace

Operand read_list(const char* name, py::handle list) {
  Operand operand{name, Layout::kDense, {}, nullptr};
  ListReader reader(operand);
  if (PySequence_Fast_GET_SIZE(list.ptr()) > 0 &&
      reader.is_row(py::reinterpret_borrow<py::object>(PySequence_Fast_GET_ITEM(list.ptr(), 0)))) {
    reader.read_rows(list);
  } else {
    reader.read_flat(list);
  }
  return operand;
}

py::object view_rows(const char* name, const py::tuple& rows,
                     const std::function<Array(py::handle)>& view) {
  Operand operand{name, Layout::kDense, {}, nullptr};
  ListReader(operand).read_rows(rows, [&](py::handle row, Index) { return view(row); });
  return to_capsule(kRowsCapsule, std::move(operand));
}

const Operand* viewed_rows(py::handle value) {
  if (!PyCapsule_IsValid(value.ptr(), kRowsCapsule)) return nullptr;
  return &from_capsule<Operand>(kRowsCapsule, value);
}

}  // namespace rk
