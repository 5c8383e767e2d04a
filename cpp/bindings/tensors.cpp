// Reads ordinary CPU tensors in place, several times faster than Python can export them. Whatever
// needs more care is left to `_torch/memory.py`, which copies it or says what is wrong.
#include "bindings/operand.h"

namespace rk {
namespace {

class TensorViewer {
 public:
  // `type` is torch.Tensor, `storage_type` that of its storage.
  TensorViewer(py::object type, py::handle storage_type, py::object to_capsule)
      : type_(std::move(type)),
        describe_(type_, std::move(to_capsule)),
        is_neg_(type_.attr("is_neg")),
        storage_offset_(type_.attr("storage_offset")),
        untyped_storage_(type_.attr("untyped_storage")),
        nbytes_(storage_type.attr("nbytes")) {}

  // `data` with a view in place of each tensor, also of those that are the values of a Packed. None
  // unless there is one, and all can be viewed.
  py::object data(const py::dict& data) const try {
    py::object viewed = py::none();
    for (const auto [name, value] : data) {
      const bool packed = is_packed(value);
      const auto values = packed ? packed_values(value) : py::reinterpret_borrow<py::object>(value);
      if (!is_tensor(values)) continue;
      if (viewed.is_none()) viewed = py::reinterpret_steal<py::object>(PyDict_Copy(data.ptr()));
      if (!viewed) throw py::error_already_set();
      py::object capsule = array_capsule(view(values));
      viewed[name] = packed ? packed_like(value, capsule) : capsule;
    }
    return viewed;
  } catch (const NotPlain&) {
    return py::none();
  }

  // 1-D tensors as the rows of plain data, or None. With `keeps_graph`, none may require grad.
  py::object rows(const char* name, const py::tuple& tensors, bool keeps_graph) const try {
    return view_rows(name, tensors, [&](py::handle tensor) {
      if (!is_tensor(tensor)) throw NotPlain{};
      Array array = view(tensor);
      if (array.shape.rank != 1 || (keeps_graph && tensor.attr(requires_grad_).cast<bool>())) {
        throw NotPlain{};
      }
      return array;
    });
  } catch (const NotPlain&) {
    return py::none();
  }

 private:
  bool is_tensor(py::handle value) const { return py::type::handle_of(value).is(type_); }

  Array view(py::handle tensor) const {
    Array array = describe_(tensor, [](const DlTensor& described) {
      const std::optional<Array> viewed =
          described.rank <= Shape::kMaxRank ? view_tensor("", described) : std::nullopt;
      if (!viewed) throw NotPlain{};
      return *viewed;
    });
    array.owner = ask(untyped_storage_, tensor);
    const Index start = ask(storage_offset_, tensor).cast<Index>() * array.item_size;
    Index reach = array.shape.count() > 0 ? start + array.item_size : 0;
    for (int axis = 0; axis < array.shape.rank; ++axis) {
      reach += (array.shape.sizes[axis] - 1) * array.strides[axis];
    }
    // DLPack drops the flag of a negated view. A wrapper's address is null plus its offset, and
    // sharded trainers free a tensor's storage and leave its shape.
    if (ask(is_neg_, tensor).cast<bool>() || reinterpret_cast<std::intptr_t>(array.data) == start ||
        reach > ask(nbytes_, array.owner).cast<Index>()) {
      throw NotPlain{};
    }
    return array;
  }

  const py::object type_;
  const TensorDescriber describe_;
  const py::object is_neg_, storage_offset_, untyped_storage_, nbytes_;
  const py::object requires_grad_ =
      py::reinterpret_steal<py::object>(PyUnicode_InternFromString("requires_grad"));
};

}  // namespace

void bind_tensors(py::module_& module) {
  py::class_<TensorViewer>(module, "TensorViewer", py::module_local())
      .def(py::init<py::object, py::handle, py::object>())
      .def("data", &TensorViewer::data)
      .def("rows", &TensorViewer::rows);
}

}  // namespace rk
