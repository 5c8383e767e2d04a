// The memory limit: moves the bytes that a kernel moves, with no more work than an XOR.
#include <cstdint>

namespace {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif
typedef std::uint32_t Vector __attribute__((vector_size(4 * kLanes), aligned(4)));
constexpr int kLine = 16;  // words in a cache line

// Whether software prefetching helps depends on the CPU, so the benchmark tries both.
template <int kReads, int kWrites>
std::uint32_t pass(std::uint32_t* const* arrays, std::int64_t begin, std::int64_t end, int ahead) {
  std::uint32_t* at[kReads + kWrites];
  for (int i = 0; i < kReads + kWrites; ++i) at[i] = arrays[i];
  Vector all = Vector{} + 0x01020304;  // not a byte repeated, which would become a memset
  for (std::int64_t line = begin; line + kLine <= end; line += kLine) {
    if (ahead) {
      for (int i = 0; i < kReads + kWrites; ++i) __builtin_prefetch(at[i] + line + ahead);
    }
    for (std::int64_t word = line; word < line + kLine; word += kLanes) {
      for (int i = 0; i < kReads; ++i) all ^= *reinterpret_cast<const Vector*>(at[i] + word);
      for (int i = 0; i < kWrites; ++i) *reinterpret_cast<Vector*>(at[kReads + i] + word) = all;
    }
  }
  std::uint32_t folded = 0;
  for (int i = 0; i < kLanes; ++i) folded ^= all[i];
  return folded;
}

}  // namespace

// Streams words [begins[s], ends[s]) of every array for each segment s, and an equal share of
// `side` (a mask or offsets) with each. The arrays that are read come first. With `writes_side`,
// that is a result.
extern "C" std::uint32_t stream(std::uint32_t* const* arrays, int reads, int writes,
                                const std::int64_t* begins, const std::int64_t* ends,
                                std::int64_t segments, std::uint32_t* side, std::int64_t side_words,
                                bool writes_side, int ahead, int threads) {
  const auto data = reads == 0    ? pass<0, 1>
                    : reads == 1  ? pass<1, 0>
                    : reads == 2  ? pass<2, 0>
                    : writes == 1 ? pass<3, 1>
                                  : pass<3, 2>;
  const std::int64_t share = side_words / segments;
  std::uint32_t folded = 0;
  // Guided, so that a thread which is held up does not hold the limit back.
#pragma omp parallel for num_threads(threads) reduction(^ : folded) schedule(guided)
  for (std::int64_t s = 0; s < segments; ++s) {
    folded ^= (writes_side ? pass<0, 1> : pass<1, 0>)(&side, s * share, (s + 1) * share, ahead);
    folded ^= data(arrays, begins[s], ends[s], ahead);
  }
  return folded;
}
