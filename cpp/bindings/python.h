// What all of the bindings share.
#pragma once

#include <pybind11/pybind11.h>

#include <cstdint>
#include <sstream>
#include <string>

namespace py = pybind11;

namespace rk {

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return out.str();
}

inline const char* non_finite(double value) {
  return value > 0 ? "inf" : value < 0 ? "-inf" : "nan";
}

inline const char* type_name(py::handle value) { return Py_TYPE(value.ptr())->tp_name; }

inline bool is_list(py::handle value) {
  return PyList_Check(value.ptr()) || PyTuple_Check(value.ptr());
}

// Prefetches the list's later slots, and the memory after this item: the floats of a list were
// nearly always made one after another, and so lie side by side.
inline void prefetch_later_items(PyObject* const* slot) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(*slot) + 4096));
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(slot) + 2048));
}

// Runs the handlers of pending signals, and throws what they raise: KeyboardInterrupt after Ctrl-C.
// Like any Python code, a handler may change the objects that are being read.
inline void check_signals() {
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

// Thrown on meeting data that only Python can export, such as a tensor. The call then returns
// NotImplemented; see bind_call().
struct NotPlain {};

// A library has refused to describe its data. Python's export will find out why.
[[noreturn]] inline void give_up_on_error() {
  if (!PyErr_ExceptionMatches(PyExc_Exception)) throw py::error_already_set();
  PyErr_Clear();
  throw NotPlain{};
}

// function(data), or NotPlain.
inline py::object ask(py::handle function, py::handle data) {
  PyObject* const answer = PyObject_CallOneArg(function.ptr(), data.ptr());
  if (!answer) give_up_on_error();
  return py::reinterpret_steal<py::object>(answer);
}

inline py::object not_implemented() {
  return py::reinterpret_borrow<py::object>(Py_NotImplemented);
}

void bind_kernels(py::module_& module);
void bind_adaptive_kl(py::module_& module);
void bind_groups(py::module_& module);
void bind_ragged(py::module_& module);
void bind_results(py::module_& module);
void bind_tensors(py::module_& module);
void bind_padding(py::module_& module);
void bind_plan(py::module_& module);
void bind_turns(py::module_& module);
void bind_stream(py::module_& module);

}  // namespace rk
