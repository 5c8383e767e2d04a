// The kernels as function pointers. Each instruction set exports one Table and nothing else.
#pragma once

#include "core/runtime/dispatch.h"
#include "kernels/list.h"
#include "kernels/stream.h"

namespace rk {

// The kernels that compute in one float type.
struct Kernels {
#define RK_MEMBER(name, ...) decltype(&rk::name<float>) name;
  RK_KERNELS(RK_MEMBER)
#undef RK_MEMBER
};

struct Table {
  Kernels float32, float64;
  void (*to_float32)(Run from, Index count, float* to);
  void (*to_float64)(Run from, Index count, double* to);
  bool (*mask_bits)(Run mask, int count, int bytes_ahead, std::uint64_t* words);
  bool (*stream)(const Traffic& traffic);
};

extern const Table table_baseline, table_avx2, table_avx512, table_neon;

// The table of the selected instruction set.
RK_INLINE const Table& table() {
#if defined(__x86_64__) && !defined(RK_ONE_TABLE)
  const InstructionSet set = instruction_set();
  if (set == InstructionSet::kAvx512) return table_avx512;
  return set == InstructionSet::kAvx2 ? table_avx2 : table_baseline;
#elif defined(__aarch64__)
  return table_neon;
#else
  return table_baseline;
#endif
}

}  // namespace rk
