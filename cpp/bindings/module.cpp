#include <pybind11/stl.h>

#include "bindings/python.h"
#include "core/dispatch.h"
#include "core/threads.h"

namespace rk {
namespace {

Hooks the_hooks;

void connect(py::type ragged_type, py::object export_array, py::object refuse_gradient,
             py::object to_tensor) {
  const auto numpy = py::module_::import("numpy");
  py::object zeros = numpy.attr("zeros"), ndarray = numpy.attr("ndarray");
  the_hooks = {ragged_type.release(), export_array.release(), refuse_gradient.release(),
               to_tensor.release(),   zeros.release(),        ndarray.release()};
}

}  // namespace

const Hooks& hooks() { return the_hooks; }

}  // namespace rk

PYBIND11_MODULE(_core, module) {
  using namespace rk;
  module.attr("version") = RK_VERSION;
  module.def("connect", rk::connect);
  module.def("set_num_threads", set_num_threads);
  module.def("num_threads", num_threads);
  module.def("has_openmp", has_openmp);
  module.def("mark_forked", mark_forked);
  module.def("available_simd", available_simd);
  module.def("selected_simd", selected_simd);
  module.def("select_simd", select_simd);
  bind_ragged(module);
  bind_main_job(module);
  bind_kl(module);
  bind_advantages(module);
  bind_groups(module);
  bind_losses(module);
  bind_logits(module);
}
