// The native half of Ragged.from_padded and to_padded. It moves bytes, so any type keeps its bits.
#include "kernels/padding.h"

#include <pybind11/numpy.h>

#include "bindings/entry.h"

namespace rk {
namespace {

py::object select_by_mask(Call& call, Options&) {
  call.end_inputs();
  const Rows& rows = call.rows();
  if (rows.offsets || !rows.mask.data) throw py::value_error("a padded mask is needed");
  std::optional<Selection> selection;
  call.run([&](const Kernels&) { selection.emplace(rows, table().mask_bits); });
  return py::cast(std::move(*selection));
}

bool has_dense_rows(const py::array& array) {
  const py::ssize_t last = array.ndim() - 1;
  return array.size() == 0 || array.shape(last) == 1 || array.strides(last) == array.itemsize();
}

// Fills `to` from `from`. One of them is padded, and the other packed.
void move_tokens(const Selection& selection, py::array from, py::array to) {
  if (from.ndim() > 0 && !has_dense_rows(from)) from = from.attr("copy")("C");
  const bool to_packed = to.ndim() == 1;
  const py::array &padded = to_packed ? from : to, &packed = to_packed ? to : from;
  const Index tokens = selection.offsets()->back();
  if (padded.ndim() != 2 || padded.shape(0) != selection.count() ||
      padded.shape(1) != selection.width() || packed.ndim() != 1 || packed.shape(0) != tokens ||
      from.itemsize() != to.itemsize() || !has_dense_rows(to) || !to.writeable()) {
    throw py::value_error(text("the values no longer match their ", selection.count(), " rows of ",
                               tokens, " tokens in all"));
  }
  if (tokens == 0) return;
  const auto bytes = [](const py::array& array) {
    return static_cast<char*>(const_cast<void*>(array.data()));
  };
  const Selection::Buffers buffers{bytes(padded), padded.strides(0), bytes(packed), to.itemsize()};
  const WithoutGil released(tokens);
  selection.move(buffers, to_packed);
}

}  // namespace

void bind_padding(py::module_& module) {
  py::class_<Selection>(module, "Selection", py::module_local())
      .def(py::init([](py::handle bounds) { return Selection(offsets_of(bounds)); }))
      .def_property_readonly("bounds",
                             [](const Selection& self) { return bounds_of(self.offsets()); })
      .def_property_readonly("tokens", [](const Selection& self) { return self.offsets()->back(); })
      .def_property_readonly(
          "shape", [](const Selection& self) { return py::make_tuple(self.count(), self.width()); })
      .def("move", move_tokens);
  bind_call(module, "select_by_mask", select_by_mask);
}

}  // namespace rk
