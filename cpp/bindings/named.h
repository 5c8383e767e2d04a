// Arguments cross the binding by name, in a dict.
#pragma once

#include <cstring>
#include <stdexcept>

#include "bindings/python.h"

namespace rk {

// A name that is missing, or one that is never taken, is a mistake in the package and raises.
class NamedArguments {
 public:
  explicit NamedArguments(py::handle dict) : dict_(dict) {}

  // A null handle if there is none. A scan is quicker than making and hashing a Python string.
  py::handle take_if_given(const char* name) {
    const auto length = static_cast<Py_ssize_t>(std::strlen(name));
    PyObject *key, *value;
    for (Py_ssize_t at = 0; PyDict_Next(dict_.ptr(), &at, &key, &value);) {
      const bool may_match = PyUnicode_Check(key) && PyUnicode_GET_LENGTH(key) == length;
      if (!may_match || PyUnicode_CompareWithASCIIString(key, name) != 0) continue;
      ++taken_;
      return value;
    }
    return {};
  }

  py::handle take(const char* name) {
    if (const py::handle value = take_if_given(name)) return value;
    throw std::logic_error(text("the kernel's argument ", name, " was not passed"));
  }

  void check_all_taken() const {
    if (taken_ == size()) return;
    const std::string names = py::str(py::list(py::reinterpret_borrow<py::object>(dict_)));
    throw std::logic_error("the kernel does not take all of " + names);
  }

  Py_ssize_t size() const { return PyDict_GET_SIZE(dict_.ptr()); }

 private:
  const py::handle dict_;
  Py_ssize_t taken_ = 0;
};

}  // namespace rk
