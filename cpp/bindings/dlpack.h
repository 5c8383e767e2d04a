// The parts of DLPack that we read. It is a stable C ABI, so nothing links against a tensor
// library.
#pragma once

#include "bindings/python.h"

namespace rk {

struct DlTensor {
  void* data;
  std::int32_t device_type, device_id, rank;
  std::uint8_t code, bits;
  std::uint16_t lanes;
  std::int64_t *shape, *strides;
  std::uint64_t byte_offset;
};

// The capsule is only borrowed: it releases the tensor when it is dropped.
inline const DlTensor* tensor_in_capsule(py::handle capsule) {
  if (!PyCapsule_IsValid(capsule.ptr(), "dltensor")) return nullptr;
  return static_cast<DlTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
}

// Describes the tensors of one type: by DLPack 1.2's table of C functions if the type has it, which
// takes a tenth of the time, or else by to_capsule(tensor).
class TensorDescriber {
 public:
  TensorDescriber(py::handle type, py::object to_capsule) : to_capsule_(std::move(to_capsule)) {
    const py::object capsule = py::getattr(type, "__dlpack_c_exchange_api__", py::none());
    if (!PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api")) return;
    table_ = static_cast<const Table*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    while (table_ && table_->major != 1) table_ = table_->earlier;
  }

  // Returns read(description), whose shape and strides hold no longer than that.
  template <class Read>
  auto operator()(py::handle tensor, Read read) const {
    if (table_ && table_->describe) {
      DlTensor described;
      if (table_->describe(tensor.ptr(), &described) != 0) give_up_on_error();
      return read(described);
    }
    const py::object capsule = ask(to_capsule_, tensor);
    const DlTensor* const held = tensor_in_capsule(capsule);
    if (!held) throw NotPlain{};
    return read(*held);
  }

 private:
  struct Table {
    std::uint32_t major, minor;
    const Table* earlier;
    void* unused[3];
    int (*describe)(void* tensor, DlTensor* out);
  };

  py::object to_capsule_;
  const Table* table_ = nullptr;
};

}  // namespace rk
