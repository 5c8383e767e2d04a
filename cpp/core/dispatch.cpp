#include "core/dispatch.h"

#include <atomic>

namespace rk {

extern const Table table_baseline, table_avx2, table_avx512, table_neon;

namespace {

struct Target {
  const char* name;
  const Table* table;
};

std::vector<Target> find_targets() {
#if defined(__x86_64__)
  std::vector<Target> found{{"baseline", &table_baseline}};
  __builtin_cpu_init();
  // Every CPU with AVX2 and FMA has F16C, for which older compilers have no test.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return found;
  found.push_back({"avx2", &table_avx2});
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    found.push_back({"avx512", &table_avx512});
  }
  return found;
#elif defined(__aarch64__)
  return {{"neon", &table_neon}};
#else
  return {{"baseline", &table_baseline}};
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

const Table& table() { return *selected.load()->table; }

}  // namespace rk
