#include "core/runtime/dispatch.h"

#include <atomic>

namespace rk {

namespace {

struct Target {
  const char* name;
  InstructionSet set;
};

std::vector<Target> find_targets() {
#if defined(__x86_64__)
  std::vector<Target> found{{"baseline", InstructionSet::kBaseline}};
  __builtin_cpu_init();
  // Every CPU with AVX2 and FMA has F16C, for which older compilers have no test.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return found;
  found.push_back({"avx2", InstructionSet::kAvx2});
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    found.push_back({"avx512", InstructionSet::kAvx512});
  }
  return found;
#elif defined(__aarch64__)
  return {{"neon", InstructionSet::kNeon}};
#else
  return {{"baseline", InstructionSet::kBaseline}};
#endif
}

const std::vector<Target> targets = find_targets();
std::atomic<const Target*> selected{&targets.back()};

}  // namespace

std::vector<std::string> available_simd() {
  std::vector<std::string> names;
  for (const Target& target : targets) names.emplace_back(target.name);
  return names;
}

bool select_simd(const std::string& name) {
  for (const Target& target : targets) {
    if (name == target.name) {
      selected = &target;
      return true;
    }
  }
  return false;
}

std::string selected_simd() { return selected.load()->name; }

InstructionSet instruction_set() { return selected.load()->set; }

}  // namespace rk
