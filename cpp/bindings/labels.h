// The labels of groups and of trajectories, as numbers.
#pragma once

#include "bindings/python.h"
#include "kernels/groups.h"

namespace rk {

// `labels` is what _call.columns.labels returns: a size, a 1-D array or a tuple, for `count` rows.
// With `within`, rows are alike only if they are also in one of its groups.
Grouping read_labels(const char* name, py::handle labels, Index count,
                     const Grouping* within = nullptr);

}  // namespace rk
