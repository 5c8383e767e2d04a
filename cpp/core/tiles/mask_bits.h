// Reads the entries of a mask, of any type, as one bit a token.
#pragma once

#include "core/simd/lanes.h"

namespace rk {
namespace {

// E is the unsigned integer of an entry's size. `one` has the bits of 1, and an entry is 0 if it
// has none of `magnitude`, which leaves out the sign of a float.
template <class E>
RK_INLINE bool entry_bits(const char* entries, int count, E one, E magnitude, int bytes_ahead,
                          std::uint64_t* words) {
  constexpr int kBytes = kWordBits * sizeof(E), kVectors = kWordBits / kLanes<E>;
  const Vec<E> ones = Vec<E>{} + one;
  Vec<E> others{};
  const auto word_at = [&](const char* from) RK_LAMBDA {
    const auto vector = [=](int at) {
      return load(reinterpret_cast<const E*>(from) + at * kLanes<E>);
    };
    // Most of a padded mask is long runs, which a cheaper test finds.
    if constexpr (kVectors > 2) {
      Vec<E> in_any = vector(0), in_all = vector(0);
      for (int at = 1; at < kVectors; ++at) in_any |= vector(at), in_all &= vector(at);
      if (!any(in_any)) return std::uint64_t{0};
      if (!any((in_any ^ ones) | (in_all ^ ones))) return ~std::uint64_t{0};
    }
    std::uint64_t word = 0;
    for (int at = 0; at < kVectors; ++at) {
      word |= equal_lanes<E>(vector(at), ones) << (at * kLanes<E>);
      if constexpr (sizeof(E) == 1) {
        others |= vector(at) & ~ones;
      } else {  // a float such as 0.5 has no bit that 1 lacks
        others |= vector(at) == ones ? Vec<E>{} : vector(at);
      }
    }
    return word;
  };
  const int rest = count % kWordBits;
  const char* const end = entries + count * sizeof(E);
  for (; end - entries >= kBytes; entries += kBytes) {
    for (int line = 0; line < kBytes; line += 64) prefetch(entries + line, bytes_ahead);
    *words++ = word_at(entries);
  }
  if (rest > 0 && count > kWordBits) {
    *words = word_at(end - kBytes) >> (kWordBits - rest);
  } else if (rest > 0) {
    alignas(64) char padded[kBytes] = {};
    __builtin_memcpy(padded, entries, rest * sizeof(E));
    *words = word_at(padded);
  }
  return !any(others & magnitude);
}

// Writes a word for every 64 entries, with zeros after the last entry. Returns whether all of them
// are 0 or 1.
RK_INLINE bool mask_bits(Run mask, int count, int bytes_ahead, std::uint64_t* words) {
  const auto read = [&](auto zero, std::uint64_t float_one) RK_LAMBDA RK_FLATTEN {
    using E = decltype(zero);
    const bool is_float = mask.dtype <= Dtype::kFloat16;
    return entry_bits<E>(mask.data, count, is_float ? float_one : 1, E(~zero) >> is_float,
                         bytes_ahead, words);
  };
  if (mask.item_size == 1) return read(std::uint8_t{}, 0);
  if (mask.item_size == 8) return read(std::uint64_t{}, 0x3ff0000000000000);
  if (mask.item_size == 4) return read(std::uint32_t{}, 0x3f800000);
  return read(std::uint16_t{}, mask.dtype == Dtype::kFloat16 ? 0x3c00 : 0x3f80);
}

}  // namespace
}  // namespace rk
