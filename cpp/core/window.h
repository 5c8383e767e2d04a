// Finds the valid tokens in a short stretch of a row, so that kernels never see a mask.
#pragma once

#include "core/convert.h"

namespace rk {
namespace {

// Small enough for all of a kernel's tiles to stay in L1, and for a float32 sum over one to be good
// to 1e-6.
constexpr int kTileSize = 512;

struct Window {
  Index start;  // the position of its first token
  int span;     // tokens from there on
  int valid;    // if fewer than `span`, the workspace lists their places
};

struct MaskWorkspace {
  std::uint16_t places[kTileSize];
  double entries[kTileSize];
};

RK_INLINE void raise_fault(int* fault) { __atomic_store_n(fault, 1, __ATOMIC_RELAXED); }

// Eight bytes of entries that are all 1.
RK_INLINE std::uint64_t ones_pattern(const Column& mask) {
  if (mask.dtype == Dtype::kFloat64) return 0x3ff0000000000000;
  if (mask.dtype == Dtype::kFloat32) return 0x3f8000003f800000;
  if (mask.dtype == Dtype::kBfloat16) return 0x3f803f803f803f80;
  if (mask.dtype == Dtype::kFloat16) return 0x3c003c003c003c00;
  if (mask.item_size == 1) return 0x0101010101010101;
  if (mask.item_size == 2) return 0x0001000100010001;
  return mask.item_size == 4 ? 0x0000000100000001 : 1;
}

// How many leading bytes repeat `pattern`.
RK_INLINE int matching_bytes(const char* from, int size, std::uint64_t pattern, int bytes_ahead) {
  static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  constexpr int kVector = RK_VECTOR_BYTES;
  const auto difference = [&](int at) RK_LAMBDA {
    U64 bytes;
    __builtin_memcpy(&bytes, from + at, kVector);
    return bytes ^ pattern;
  };
  int at = 0;
  for (; at + 4 * kVector <= size; at += 4 * kVector) {
    for (int line = 0; line < 4 * kVector; line += 64) prefetch(from + at + line, bytes_ahead);
    if (any(difference(at) | difference(at + kVector) | difference(at + 2 * kVector) |
            difference(at + 3 * kVector))) {
      break;
    }
  }
  for (; at + 8 <= size; at += 8) {
    std::uint64_t word;
    __builtin_memcpy(&word, from + at, 8);
    if (word != pattern) return at + __builtin_ctzll(word ^ pattern) / 8;
  }
  while (at < size && from[at] == static_cast<char>(pattern >> (at % 8 * 8))) ++at;
  return at;
}

RK_NOINLINE Window scattered_window(const Rows& rows, const char* entries, Window window,
                                    MaskWorkspace& workspace) {
  decode(rows.mask.dtype, entries, window.span, workspace.entries);
  int valid = 0, zeros = 0;
  for (int at = 0; at < window.span; ++at) {
    workspace.places[valid] = static_cast<std::uint16_t>(at);
    valid += workspace.entries[at] == 1;
    zeros += workspace.entries[at] == 0;
  }
  if (valid + zeros < window.span) raise_fault(rows.fault);
  return {window.start, window.span, valid};
}

// Nearly every window is zeros, ones, zeros, which raw bytes show whatever the mask's type is.
RK_NOINLINE Window apply_mask(const Rows& rows, Index row, Index start, int span, int direction,
                              MaskWorkspace& workspace) {
  const Column& mask = rows.mask;
  const char* entries = mask.data + row * mask.row_stride + start * mask.item_size;
  const int shift = __builtin_ctz(mask.item_size);
  const int ahead = direction * kTileSize * 8;  // the next tile of the widest mask
  const auto run_end = [&](int at, std::uint64_t pattern) RK_LAMBDA {
    const int bytes = matching_bytes(entries + (at << shift), (span - at) << shift, pattern, ahead);
    return at + (bytes >> shift);
  };
  const int first = run_end(0, 0);
  if (first == span) return {start, 0, 0};
  const int end = run_end(first, ones_pattern(mask));
  if (run_end(end, 0) == span) return {start + first, end - first, end - first};
  return scattered_window(rows, entries, {start, span, 0}, workspace);
}

}  // namespace
}  // namespace rk
