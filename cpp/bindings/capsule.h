// C++ objects that Python holds without looking inside. A capsule's name stands for their type.
#pragma once

#include <memory>

#include "bindings/python.h"

namespace rk {

template <class T>
py::capsule to_capsule(const char* name, T value) {
  auto held = std::make_unique<T>(std::move(value));
  py::capsule capsule(held.get(), name, [](void* owned) { delete static_cast<T*>(owned); });
  held.release();
  return capsule;
}

// Throws unless `capsule` is one of that name.
template <class T>
T& from_capsule(const char* name, py::handle capsule) {
  void* held = PyCapsule_GetPointer(capsule.ptr(), name);
  if (!held) throw py::error_already_set();
  return *static_cast<T*>(held);
}

}  // namespace rk
