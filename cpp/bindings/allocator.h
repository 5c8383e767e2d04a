// The pool as one of NumPy's allocators (NEP 49). Its arrays own their data like any other, so
// NumPy traces them, resizes them and reuses them as temporaries.
#pragma once

#include <pybind11/numpy.h>

namespace rk {

// An array in the pool, and whether it is all zeros.
std::pair<pybind11::array, bool> pooled_array(const pybind11::dtype& type,
                                              pybind11::array::ShapeContainer sizes);

}  // namespace rk
