// Reads a mask of any type as one bit per token, and finds the valid tokens in a short stretch of a
// row, so that formulas never see a mask.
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

// Small enough for all of a kernel's tiles to stay in L1, and for a float32 sum over one to be good
// to 1e-6.
constexpr int kTileSize = 512;

// From a stretch's first valid token to its last.
struct Window {
  Index start;  // the position of its first token
  int span;     // the positions that it covers
  int valid;    // its valid tokens

  RK_INLINE bool has_holes() const { return valid < span; }
};

// For a window with holes: a bit for each position from its start, set where the token is valid.
struct ValidBits {
  std::uint64_t words[kTileSize / kWordBits + 1];

  // Those of the vector at `at`, which is a multiple of its width.
  template <class T>
  RK_INLINE unsigned of_vector(Index at) const {
    static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
    std::conditional_t<(kLanes<T> > 8), std::uint16_t, std::uint8_t> bits;
    __builtin_memcpy(&bits, reinterpret_cast<const char*>(words) + (at >> 3), sizeof bits);
    return kLanes<T> >= 8 ? bits : bits >> (at & 7) & ((1u << kLanes<T>)-1);
  }

  // Moves the bits from `first` up to `end` to the front. Those after them must be 0.
  RK_INLINE void keep(unsigned first, unsigned end) {
    const unsigned low = first / kWordBits, high = (end - 1) / kWordBits, shift = first % kWordBits;
    words[high + 1] = 0;
    for (unsigned word = low; word <= high; ++word) {
      words[word - low] = words[word] >> shift | words[word + 1] << 1 << (kWordBits - 1 - shift);
    }
  }
};

// Narrows a stretch of a row to its valid tokens, and checks every entry of the mask.
inline RK_NOINLINE Window apply_mask(const Rows& rows, Index row, Index start, int span,
                                     int direction, ValidBits& bits) {
  if (rows.mask.per_response) return {start, span, rows.mask[row] != 0 ? span : 0};
  std::uint64_t* const words = bits.words;
  const int ahead = direction * kTileSize * 8;  // one tile of an int64 mask
  if (!mask_bits(rows.mask.at(row, start), span, ahead, words)) rows.report(kBadInput);

  // Most stretches of a padded mask are whole, and all padding or all tokens.
  if (span == kTileSize) {
    std::uint64_t in_any = 0, in_all = ~in_any;
    for (int word = 0; word < kTileSize / kWordBits; ++word)
      in_any |= words[word], in_all &= words[word];
    if (in_any == 0) return {start, 0, 0};
    if (~in_all == 0) return {start, span, span};
  }
  int valid = 0;
  unsigned in_use = 0;  // a bit for each word
  for (int word = 0; word * kWordBits < span; ++word) {
    valid += __builtin_popcountll(words[word]);
    in_use |= unsigned{words[word] != 0} << word;
  }
  if (valid == 0) return {start, 0, 0};
  const int low = __builtin_ctz(in_use), high = 31 - __builtin_clz(in_use);
  const int first = low * kWordBits + __builtin_ctzll(words[low]);
  const int end = (high + 1) * kWordBits - __builtin_clzll(words[high]);
  const Window window{start + first, end - first, valid};
  if (window.has_holes() && first > 0) bits.keep(first, end);
  return window;
}

}  // namespace
}  // namespace rk
