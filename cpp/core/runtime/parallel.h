// Typed conveniences over run_tasks, for code that is compiled per instruction set.
#pragma once

#include "core/runtime/threads.h"

namespace rk {
namespace {

template <class Task>
void parallel_for(Index count, Index work, const Task& task) {
  const auto call = [](const void* context, Index begin, Index end) {
    (*static_cast<const Task*>(context))(begin, end);
  };
  run_tasks(count, work, call, &task);
}

// Stands in for std::vector, whose code would be shared between instruction sets.
template <class T>
class Scratch {
 public:
  explicit Scratch(Index count) : items_(new T[count]) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { delete[] items_; }
  T* data() const { return items_; }
  T& operator[](Index at) const { return items_[at]; }

 private:
  T* items_;
};

}  // namespace
}  // namespace rk
