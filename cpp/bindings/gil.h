// Running without the GIL.
#pragma once

#include <unistd.h>

#include "bindings/python.h"
#include "core/runtime/types.h"

namespace rk {

// Releases the GIL, unless the work is over sooner than another thread would hand the GIL back.
class WithoutGil {
 public:
  explicit WithoutGil(Index work) : state_(work > 8192 ? PyEval_SaveThread() : nullptr) {}
  WithoutGil(const WithoutGil&) = delete;
  ~WithoutGil() {
    if (state_) take_back(state_);
  }

 private:
  // At exit, Python before 3.14 ends a daemon thread that asks for the GIL by unwinding it, which
  // would abort the process in a destructor. Here it sleeps instead, as in later versions.
  static RK_NOINLINE void take_back(PyThreadState* state) {
    struct Sleeper {
      bool is_unwinding = true;
      ~Sleeper() {
        while (is_unwinding) pause();
      }
    } sleeper;
    PyEval_RestoreThread(state);
    sleeper.is_unwinding = false;
  }

  PyThreadState* const state_;
};

}  // namespace rk
