// What all of the bindings share: messages, and the way back into the Python input layer.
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

template <class Place>
void check_mask_entry(double entry, Place place) {
  if (entry == 0 || entry == 1) return;
  throw py::value_error(
      text("mask must be 0 or 1, got ", std::string(py::repr(py::float_(entry))), place()));
}

inline const char* type_name(py::handle value) { return Py_TYPE(value.ptr())->tp_name; }

// The floats of a list were nearly always made one after another, and so lie side by side.
inline void prefetch_later_items(PyObject* const* slot) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(*slot) + 4096));
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(slot) + 2048));
}

// Set once, by ragged.py, and never released. The functions are documented in _inputs.py.
struct Hooks {
  py::handle ragged_type, export_array, refuse_gradient, to_tensor, zeros, ndarray_type;
};

const Hooks& hooks();

void bind_main_job(py::module_& module);
void bind_kl(py::module_& module);
void bind_advantages(py::module_& module);
void bind_groups(py::module_& module);
void bind_losses(py::module_& module);
void bind_logits(py::module_& module);
void bind_ragged(py::module_& module);

}  // namespace rk
