// The benchmark's memory limit: moves the bytes that a kernel moves, with no more work than an XOR.
// It shares none of the kernels' loops, so that their faults cannot lower it.
#pragma once

#include "core/runtime/threads.h"
#include "core/simd/simd.h"

namespace rk {

// Words [begins[s], ends[s]) of every array for each segment s, in whole cache lines, and with each
// segment an equal share of `side`, such as a mask.
struct Traffic {
  std::uint32_t* arrays[5];  // those that are read come first
  int reads, writes;
  const Index *begins, *ends;
  Index segments;
  std::uint32_t* side;
  Index side_words;
  bool writes_side;
  int prefetch_words;        // or 0: whether software prefetching helps depends on the CPU
  std::uint32_t* checksums;  // for each segment, the XOR of the words read
};

namespace {

template <int kReads, int kWrites>
std::uint32_t stream_words(std::uint32_t* const* arrays, Index begin, Index end, int ahead) {
  typedef std::uint32_t Words __attribute__((vector_size(RK_VECTOR_BYTES), aligned(4)));
  constexpr int kLine = 16, kStep = kLanes<std::uint32_t>;
  std::uint32_t* at[kReads + kWrites];
  for (int i = 0; i < kReads + kWrites; ++i) at[i] = arrays[i];
  Words all = Words{} + 0x01020304;  // not a repeated byte, which would compile to a memset
  for (Index line = begin; line + kLine <= end; line += kLine) {
    if (ahead) {
      for (int i = 0; i < kReads + kWrites; ++i) __builtin_prefetch(at[i] + line + ahead);
    }
    for (Index word = line; word < line + kLine; word += kStep) {
      for (int i = 0; i < kReads; ++i) all ^= *reinterpret_cast<const Words*>(at[i] + word);
      for (int i = 0; i < kWrites; ++i) *reinterpret_cast<Words*>(at[kReads + i] + word) = all;
    }
  }
  std::uint32_t checksum = 0;
  for (int i = 0; i < kStep; ++i) checksum ^= all[i];
  return checksum;
}

// Returns false if there is no loop for that many reads and writes.
inline bool stream(const Traffic& traffic) {
  using Loop = decltype(&stream_words<1, 0>);
  static constexpr Loop kLoops[4][3] = {{nullptr, stream_words<0, 1>},
                                        {stream_words<1, 0>},
                                        {stream_words<2, 0>, stream_words<2, 1>},
                                        {nullptr, stream_words<3, 1>, stream_words<3, 2>}};
  if (traffic.reads > 3 || traffic.writes > 2 || !kLoops[traffic.reads][traffic.writes]) {
    return false;
  }
  const auto segment = [](const void* context, Index s) {
    const Traffic& t = *static_cast<const Traffic*>(context);
    const Index share = t.side_words / t.segments;
    const Loop beside = kLoops[!t.writes_side][t.writes_side], data = kLoops[t.reads][t.writes];
    t.checksums[s] = beside(&t.side, s * share, (s + 1) * share, t.prefetch_words);
    t.checksums[s] ^= data(t.arrays, t.begins[s], t.ends[s], t.prefetch_words);
  };
  run_on_all_threads(traffic.segments, segment, &traffic);
  return true;
}

}  // namespace
}  // namespace rk
