// Chooses, at run time, among the builds of the kernels.
#pragma once

#include <string>
#include <vector>

#include "kernels/table.h"

namespace rk {

// The instruction sets that this build and this CPU share, from the lowest to the best.
std::vector<std::string> available_simd();

// Returns false, and changes nothing, if `name` is not available.
bool select_simd(const std::string& name);

std::string selected_simd();
const Table& table();

}  // namespace rk
