// The parts of DLPack that we read. It is a stable C ABI, so nothing links against a tensor
// library.
#pragma once

#include <optional>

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

// Describes capsules, or the tensors of a type that has DLPack 1.2's table of C functions, which
// takes a tenth of the time of making a capsule.
class TensorDescriber {
 public:
  explicit TensorDescriber(py::handle type) : type_(type) {
    const py::object capsule = py::getattr(type, "__dlpack_c_exchange_api__", py::none());
    if (!PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api")) return;
    table_ = static_cast<const Table*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    while (table_ && table_->major != 1) table_ = table_->earlier;
  }

  // The shape and the strides hold only until Python code runs.
  std::optional<DlTensor> operator()(py::handle tensor) const {
    if (const DlTensor* held = tensor_in_capsule(tensor)) return *held;
    if (!table_ || !table_->describe || !py::type::handle_of(tensor).is(type_)) return {};
    DlTensor described;
    if (table_->describe(tensor.ptr(), &described) == 0) return described;
    PyErr_Clear();
    return {};
  }

 private:
  struct Table {
    std::uint32_t major, minor;
    const Table* earlier;
    void* unused[3];
    int (*describe)(void* tensor, DlTensor* out);
  };

  py::handle type_;
  const Table* table_ = nullptr;
};

}  // namespace rk
