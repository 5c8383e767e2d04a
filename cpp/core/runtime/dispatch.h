// Chooses, at run time, among the instruction sets that the kernels are compiled for.
#pragma once

#include <string>
#include <vector>

namespace rk {

enum class InstructionSet { kBaseline, kAvx2, kAvx512, kNeon };

// The instruction sets that this build and this CPU share, from the lowest to the best.
std::vector<std::string> available_simd();

// Returns false, and changes nothing, if `name` is not available.
bool select_simd(const std::string& name);

std::string selected_simd();
InstructionSet instruction_set();

}  // namespace rk
