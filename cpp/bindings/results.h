// New NumPy arrays, for results. Large ones live in the pool.
#pragma once

#include <pybind11/numpy.h>

#include "bindings/array.h"

namespace rk {

struct NewArray : Array {
  bool is_zeroed;

  // `width` is that of a padded row.
  Output output(Index width = 0) const {
    return {data, width * item_size, item_size, dtype, is_zeroed};
  }
};

// bfloat16 is stored as int16, which NumPy has. With `prefers_zeros` it is zeroed where that comes
// free with fresh pages, so that pages of padding need never be touched.
NewArray new_array(const Shape& shape, Dtype dtype, bool prefers_zeros = false);

// The same for any type of number. Its content is undefined.
py::array empty_array(const Shape& shape, const py::dtype& type);

}  // namespace rk
