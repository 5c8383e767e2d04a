// A tile is a window of one row. Whatever the layout and the storage type, it presents the tokens
// contiguous and in T, the type that the kernel computes in. Data that is already so is used where
// it lies; other data is staged in a Buffer. Holes stay in place and Lanes leaves them out, unless
// the tile is squeezed.
#pragma once

#include "core/tiles/staging.h"

namespace rk {
namespace {

// Each operand and each target of a loop has one of its own, on each thread. It keeps its
// content from one tile to the next.
template <class T>
union Buffer {
  alignas(64) T tokens[kTileSize];
  double carried;  // for an operand that carries a number along its row
};

template <class T, bool kBackward>
struct Tile {
  const Rows& rows;
  Index row;
  Window window;
  bool is_first;     // the walk's first tile; going backwards, it has the last token
  bool is_squeezed;  // whether its valid tokens are presented side by side
  const ValidBits& valid_bits;
  Mask<Vec<T>>& poison;  // the bits of 0 or -0, until a checked value is NaN or infinite

  // The places that a loop goes over. The first and the last hold valid tokens.
  RK_INLINE int size() const { return is_squeezed ? window.valid : window.span; }
  RK_INLINE int tokens() const { return window.valid; }

  RK_INLINE const T* read(const Column& column, Buffer<T>& buffer) const {
    const Run from = column.at(row, window.start);
    if (__builtin_expect(in_place(from.dtype), true)) return reinterpret_cast<const T*>(from.data);
    stage_input(from, window.span, holes_to_squeeze(), kBackward ? -1 : 1, buffer.tokens);
    return buffer.tokens;
  }

  // Where to store the tile's results. flush() must follow.
  RK_INLINE T* write(const Output& output, Buffer<T>& buffer) const {
    if (!in_place(output.dtype)) return buffer.tokens;
    return reinterpret_cast<T*>(output.at(row, window.start));
  }

  RK_INLINE void flush(const Output& output, const Buffer<T>& buffer) const {
    if (__builtin_expect(in_place(output.dtype), true)) return;
    unstage_output(buffer.tokens, window.span, holes_to_squeeze(), output.dtype,
                   output.at(row, window.start));
  }

  // Notes NaN and infinity in a value that holds for the whole tile.
  RK_INLINE void check(Vec<T> x) const { poison |= nan_unless_finite(x); }

  // Calls body(lanes) on each vector, in the tile's direction.
  template <class Body>
  RK_INLINE void each(Body body) const {
    // A backward walk starts with a tail even if it is full, so only a tail holds a last token.
    const Index whole = (size() - (kBackward && is_first)) & -kLanes<T>;
    Mask<Vec<T>> found{};
    if (kBackward && whole < size()) visit<Fill::kTail>(whole, body, found);
    // Holes have a loop of their own: the tail's masked loads slow a loss by a tenth with AVX2.
    if (shows_holes()) {
      visit_up_to<Fill::kHoles>(whole, body, found);
    } else {
      visit_up_to<Fill::kFull>(whole, body, found);
    }
    if (!kBackward && whole < size()) visit<Fill::kTail>(whole, body, found);
    poison |= found;
  }

 private:
  static RK_INLINE Mask<Vec<T>> nan_unless_finite(Vec<T> x) { return (Mask<Vec<T>>)(x * T{0}); }

  RK_INLINE bool shows_holes() const { return !is_squeezed && window.has_holes(); }

  RK_INLINE const ValidBits* holes_to_squeeze() const {
    return is_squeezed && window.has_holes() ? &valid_bits : nullptr;
  }

  RK_INLINE bool in_place(Dtype dtype) const { return dtype == kDtype<T> && size() == window.span; }

  template <Fill kFill, class Body>
  RK_INLINE void visit_up_to(Index end, Body& body, Mask<Vec<T>>& found) const {
    if constexpr (kBackward) {
      for (Index at = end - kLanes<T>; at >= 0; at -= kLanes<T>) visit<kFill>(at, body, found);
    } else {
      for (Index at = 0; at < end; at += kLanes<T>) visit<kFill>(at, body, found);
    }
  }

  template <Fill kFill, class Body>
  RK_INLINE void visit(Index at, Body& body, Mask<Vec<T>>& found) const {
    const int count = kFill == Fill::kTail ? static_cast<int>(size() - at) : kLanes<T>;
    const bool has_holes = kFill == Fill::kHoles || (kFill == Fill::kTail && shows_holes());
    Checked<T> checked;
    Lanes<T, kFill> lanes{at, count, has_holes ? valid_bits.of_vector<T>(at) : (1u << count) - 1,
                          kBackward ? -kPrefetchBytes : kPrefetchBytes, checked};
    body(lanes);
    if (!checked.is_empty) found |= nan_unless_finite(lanes.tokens_only(checked.folded));
  }
};

// Cuts rows into tiles. Each thread has its own. At its end it reports any value that failed a
// check.
template <class T, bool kSqueezes = false>
class Tiler {
 public:
  RK_INLINE Tiler(const Rows& rows, ValidBits& valid_bits) : rows_(rows), valid_bits_(valid_bits) {}

  RK_INLINE ~Tiler() {
    if (any((Vec<T>)poison_ != Vec<T>{})) rows_.report(kBadInput);
  }

  // Calls visit(tile) along tokens [begin, end) of a row. The masked positions between tiles are
  // not read; they go to skip(start, count).
  template <bool kBackward, class Visit, class Skip>
  RK_INLINE void walk(Index row, Index begin, Index end, Visit visit, Skip skip) {
    constexpr int kDirection = kBackward ? -1 : 1;
    const Index origin = rows_.origin(row);
    Index at = kBackward ? begin + ((end - begin - 1) & -kTileSize) : begin;
    Index done = origin + (kBackward ? end : begin);
    const auto skip_to = [&](Index next) RK_LAMBDA {
      if (next != done) kBackward ? skip(next, done - next) : skip(done, next - done);
    };
    for (bool is_first = true; kBackward ? at >= begin : at < end; at += kDirection * kTileSize) {
      const Index start = origin + at;
      const int span = static_cast<int>(end - at < kTileSize ? end - at : kTileSize);
      Window window{start, span, span};
      if (rows_.mask.data) {
        window = apply_mask(rows_, row, start, span, kDirection, valid_bits_);
        if (window.valid == 0) continue;
        skip_to(window.start + (kBackward ? window.span : 0));
        done = window.start + (kBackward ? 0 : window.span);
      }
      visit(Tile<T, kBackward>{rows_, row, window, is_first, kSqueezes, valid_bits_, poison_});
      is_first = false;
    }
    if (rows_.mask.data) skip_to(origin + (kBackward ? begin : end));
  }

  template <bool kBackward, class Visit>
  RK_INLINE void walk(Index row, Index begin, Index end, Visit visit) {
    walk<kBackward>(row, begin, end, visit, [](Index, Index) {});
  }

 private:
  const Rows& rows_;
  ValidBits& valid_bits_;
  Mask<Vec<T>> poison_{};
};

}  // namespace
}  // namespace rk
