// What a kernel works on: up to kTileSize valid tokens of one row, contiguous and of type T,
// whatever the layout, mask and storage types are. Matching data is passed through untouched.
#pragma once

#include "core/lanes.h"
#include "core/window.h"

namespace rk {
namespace {

template <class T>
struct Workspace {
  static constexpr int kBuffers = 8;  // the most reads, writes and scratches that a kernel has
  alignas(64) T buffers[kBuffers][kTileSize];
  MaskWorkspace mask;
};

// A tile's worth of float64, handed from one loop of a kernel to the next.
using WideBuffer __attribute__((aligned(64))) = double[kTileSize + kSlack];

RK_INLINE double at_row(const Column& per_response, Index row) {
  return *reinterpret_cast<const double*>(per_response.data + row * per_response.row_stride);
}

RK_INLINE void put(const Output& per_response, Index row, double value) {
  if (per_response.dtype == Dtype::kFloat32) {
    reinterpret_cast<float*>(per_response.data)[row] = static_cast<float>(value);
  } else {
    reinterpret_cast<double*>(per_response.data)[row] = value;
  }
}

template <class T>
RK_NOINLINE void stage_input(const Column& column, const char* from, int span, int valid,
                             int direction, const std::uint16_t* places, T* buffer) {
  if (column.per_response) {
    const auto value = splat<Vec<T>>(*reinterpret_cast<const double*>(from));
    for (int at = 0; at < valid; at += kLanes<T>) store(buffer + at, value);
    return;
  }
  const T* source = reinterpret_cast<const T*>(from);
  if (column.dtype != kDtype<T>) {
    // The kernel's own prefetches will only see the buffer, so ask for the next tile here.
    decode_ahead(column.dtype, from, span, buffer, direction * kTileSize * column.item_size);
    source = buffer;
  }
  if (valid == span) return;
  for (int at = 0; at < valid; ++at) buffer[at] = source[places[at]];
}

template <class T>
RK_NOINLINE void unstage_output(Dtype dtype, char* to, int span, int valid,
                                const std::uint16_t* places, const T* buffer) {
  if (valid == span) return encode(dtype, buffer, span, to);
  T spread[kTileSize] = {};
  for (int at = 0; at < valid; ++at) spread[places[at]] = buffer[at];
  encode(dtype, spread, span, to);
}

template <class T>
class Tile {
 public:
  const Index row;
  const int size;

  RK_INLINE Tile(Index row_index, Window window, int direction, Workspace<T>& workspace,
                 Mask<Vec<T>>& poison)
      : row(row_index),
        size(window.valid),
        window_(window),
        direction_(direction),
        workspace_(workspace),
        poison_(poison) {}

  RK_INLINE T* scratch() { return workspace_.buffers[buffers_used_++]; }

  // A per-response column reads as its row's value on every token.
  RK_INLINE const T* read(const Column& column) {
    T* buffer = scratch();
    const char* from = address(column);
    if (__builtin_expect(in_place(column), true)) return reinterpret_cast<const T*>(from);
    stage_input(column, from, window_.span, size, direction_, workspace_.mask.places, buffer);
    return buffer;
  }

  RK_INLINE T* write(const Output& output) {
    T* buffer = scratch();
    if (__builtin_expect(in_place(output), true)) return reinterpret_cast<T*>(address(output));
    staged_[outputs_staged_++] = {address(output), output.dtype, buffer};
    return buffer;
  }

  // For a per-response value, which may have overflowed on its way to T.
  RK_INLINE void check(Vec<T> x) { poison_ |= (Mask<Vec<T>>)(x * T{0}); }

  // Calls body(lanes) on each vector, from the first to the last.
  template <class Body>
  RK_INLINE void each(Body body) {
    const Index whole = size & -kLanes<T>;
    for (Index at = 0; at < whole; at += kLanes<T>) step<true>(at, kPrefetchBytes, body);
    if (whole < size) step<false>(whole, kPrefetchBytes, body);
  }

  template <class Body>
  RK_INLINE void each_reversed(Body body) {
    Index at = size & -kLanes<T>;
    if (at < size) step<false>(at, -kPrefetchBytes, body);
    for (at -= kLanes<T>; at >= 0; at -= kLanes<T>) step<true>(at, -kPrefetchBytes, body);
  }

  // The sum of term(lanes), a Vec or a Wide that is 0 past the tile's end.
  template <class Term>
  RK_INLINE double sum(Term term) {
    decltype(term(std::declval<Lanes<T, true>>())) sum{};
    each([&](auto lanes) RK_LAMBDA { sum += term(lanes); });
    return total(sum);
  }

  RK_INLINE void flush() {
    for (int i = 0; i < outputs_staged_; ++i) {
      unstage_output(staged_[i].dtype, staged_[i].to, window_.span, size, workspace_.mask.places,
                     staged_[i].buffer);
    }
  }

 private:
  struct Staged {
    char* to;
    Dtype dtype;
    const T* buffer;
  };

  template <class Array>
  RK_INLINE auto address(const Array& array) const {
    return array.data + row * array.row_stride + window_.start * array.item_size;
  }

  RK_INLINE bool in_place(const Column& column) const {
    return column.dtype == kDtype<T> && !column.per_response && size == window_.span;
  }
  RK_INLINE bool in_place(const Output& output) const {
    return output.dtype == kDtype<T> && size == window_.span;
  }

  template <bool kFull, class Body>
  RK_INLINE void step(Index at, int bytes_ahead, Body& body) {
    // Stays 0 unless a load is not finite. It starts afresh so that vectors do not wait on each
    // other.
    Vec<T> poison = -Vec<T>{};
    body(Lanes<T, kFull>{at, kFull ? kLanes<T> : static_cast<int>(size - at), bytes_ahead, poison});
    poison_ |= (Mask<Vec<T>>)poison;
  }

  const Window window_;
  const int direction_;  // 1 if the next tile comes after this one, -1 if before
  Workspace<T>& workspace_;
  Mask<Vec<T>>& poison_;
  int buffers_used_ = 0;
  int outputs_staged_ = 0;
  Staged staged_[2] = {};
};

}  // namespace
}  // namespace rk
