#include <pybind11/stl.h>

#include "bindings/operand.h"
#include "core/runtime/dispatch.h"
#include "core/runtime/errors.h"
#include "core/runtime/threads.h"

// Lists are read in place, through borrowed references, so free-threaded Python must take the GIL.
PYBIND11_MODULE(_core, module) {
  using namespace rk;
  set_interrupt_check([] {
    const py::gil_scoped_acquire held;
    check_signals();
  });
  py::register_local_exception<BadValue>(module, "BadValueError", PyExc_ValueError);
  module.attr("version") = RK_VERSION;
  module.def("set_num_threads", set_num_threads);
  module.def("num_threads", num_threads);
  module.def("has_openmp", has_openmp);
  module.def("mark_forked", mark_forked);
  module.def("available_simd", available_simd);
  module.def("selected_simd", selected_simd);
  module.def("select_simd", select_simd);
  module.def("is_plain", is_plain);
  bind_results(module);
  bind_tensors(module);
  bind_ragged(module);
  bind_padding(module);
  bind_kernels(module);
  bind_adaptive_kl(module);
  bind_groups(module);
  bind_plan(module);
  bind_turns(module);
  bind_stream(module);
}
