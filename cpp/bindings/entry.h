// The form in which Python calls every kernel: kernel(data, options), with two dicts.
#pragma once

#include "bindings/call.h"
#include "bindings/options.h"

namespace rk {

// Defines a function that returns body(call, options), or NotImplemented if any of its data is not
// plain. Python then exports that data and calls again; the extension never calls the package.
template <class Body>
void bind_call(py::module_& module, const char* name, Body body) {
  module.def(name, [body](const py::dict& data, const py::dict& option_values) -> py::object {
    // An exception takes microseconds, so the usual tensor is spotted beforehand.
    for (const auto item : data) {
      if (!looks_plain(item.second)) return not_implemented();
    }
    try {
      Call call(data);
      Options options(option_values);
      py::object results = body(call, options);
      options.check_all_taken();
      return results;
    } catch (const NotPlain&) {
      return not_implemented();
    }
  });
}

}  // namespace rk
