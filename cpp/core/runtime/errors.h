// Exceptions that callers tell apart.
#pragma once

#include <stdexcept>

namespace rk {

// The call is well formed, but its data holds a number that is refused, such as a NaN. It is a
// ValueError in Python.
struct BadValue : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

}  // namespace rk
