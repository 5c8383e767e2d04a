#include "core/runtime/dispatch.h"

#include <atomic>

namespace rk {

namespace {

struct Choice {
  const char* name;
  InstructionSet set;
};

std::vector<Choice> find_choices() {
#if defined(__x86_64__) && !defined(RK_ONE_TABLE)
  std::vector<Choice> found{{"baseline", InstructionSet::kBaseline}};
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

const std::vector<Choice> choices = find_choices();
std::atomic<const Choice*> selected{&choices.back()};

}  // namespace

std::vector<std::string> available_simd() {
  std::vector<std::string> names;
  for (const Choice& choice : choices) names.emplace_back(choice.name);
  return names;
}

bool select_simd(const std::string& name) {
  for (const Choice& choice : choices) {
    if (name == choice.name) {
      selected = &choice;
      return true;
    }
  }
  return false;
}

std::string selected_simd() { return selected.load()->name; }

InstructionSet instruction_set() { return selected.load()->set; }

}  // namespace rk
