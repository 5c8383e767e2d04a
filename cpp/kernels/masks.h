// Masks from token ids. A mask is first copied into the result, where the search then reads it.
// They do not use map_tokens: a marker may be a sequence, and int64 ids are compared in place.
#pragma once

#include "core/runtime/arguments.h"
#include "core/runtime/parallel.h"
#include "core/simd/convert.h"
#include "core/targets/flags.h"

namespace rk {

struct Ids {
  const Index* ids;
  Index count;
};

namespace {

using TokenIds = Input<kPerToken | kWhole>;

// Any one of `first`, and then all of `rest` on the next valid tokens.
struct Marker {
  Ids first, rest;
};

inline Marker in_sequence(Ids ids) { return {{ids.ids, 1}, {ids.ids + 1, ids.count - 1}}; }

// A bit for each of 64 tokens that is among `ids`. E is Index or double.
template <class E>
RK_INLINE std::uint64_t places_of(Ids ids, const E* tokens) {
  std::uint64_t places = 0;
  for (Index which = 0; which < ids.count; ++which) {
    const Vec<E> id = Vec<E>{} + static_cast<E>(ids.ids[which]);
    Mask<Vec<E>> found{};
    for (int at = 0; at < kWordBits; at += kLanes<E>) found |= load(tokens + at) == id;
    if (!any(found)) continue;
    for (int at = 0; at < kWordBits; at += kLanes<E>) {
      places |= std::uint64_t{true_lanes<double>((Mask<F64>)(load(tokens + at) == id))} << at;
    }
  }
  return places;
}

class IdRow {
 public:
  IdRow(const Rows& rows, Index row, const Column& tokens, const Output& output)
      : tokens_(tokens.at(row, rows.origin(row))),
        flags_(output.at(row, rows.origin(row))),
        length_(rows.length(row)),
        is_masked_(rows.mask.data) {
    if (is_masked_ && !copy_mask(rows.mask.at(row, rows.origin(row)))) rows.report(kBadInput);
    if (tokens_.dtype <= Dtype::kFloat16 && !are_whole()) rows.report(kBadInput);
  }

  Index length() const { return length_; }
  void keep(Index begin, Index end) const {
    if (!is_masked_) __builtin_memset(flags_ + begin, 1, end - begin);
  }
  void clear(Index begin, Index end) const { __builtin_memset(flags_ + begin, 0, end - begin); }

  // The position after the first marker that begins at `from` or later, or else the row's length.
  Index after(Marker marker, Index from) const {
    for (Index at = from; at < length_; at += kWordBits) {
      for (std::uint64_t found = find(marker.first, at); found; found &= found - 1) {
        if (const Index end = follow(marker.rest, at + __builtin_ctzll(found) + 1)) return end;
      }
    }
    return length_;
  }

 private:
  static constexpr int kBytesAhead = 2048;

  bool is_valid(Index at) const { return !is_masked_ || flags_[at]; }
  int up_to(int most, Index at) const { return length_ - at < most ? length_ - at : most; }

  bool copy_mask(Run mask) const {
    bool is_sound = true;
    for (Index at = 0; at < length_; at += kTileSize) {
      std::uint64_t words[kTileSize / kWordBits];
      const int count = up_to(kTileSize, at);
      is_sound &= mask_bits(mask.from(at), count, kBytesAhead, words);
      const auto* bytes = reinterpret_cast<const std::uint8_t*>(words);
      for (int byte = 0; byte < count / 8; ++byte) {
        __builtin_memcpy(flags_ + at + 8 * byte, &kFlagBytes.of[bytes[byte]], 8);
      }
      for (int bit = count & -8; bit < count; ++bit)
        flags_[at + bit] = bytes[bit / 8] >> bit % 8 & 1;
    }
    return is_sound;
  }

  bool are_whole() const {
    bool are_all = true;
    for (Index at = 0; at < length_; at += kTileSize) {
      double ids[kTileSize];
      const int count = up_to(kTileSize, at);
      decode(tokens_.from(at), count, ids);
      for (int i = 0; i < count; ++i)
        are_all &= !is_valid(at + i) | is_whole(ids[i], tokens_.dtype);
    }
    return are_all;
  }

  // A bit for each of the 64 positions from `at` that is valid and holds one of `ids`.
  RK_INLINE std::uint64_t find(Ids ids, Index at) const {
    const int count = up_to(kWordBits, at);
    std::uint64_t valid = ~std::uint64_t{0} >> (kWordBits - count);
    if (is_masked_) mask_bits({flags_ + at, 1, Dtype::kUint8}, count, 0, &valid);
    if (!valid) return 0;
    const Run from = tokens_.from(at);
    for (int line = 0; line < kWordBits * from.item_size; line += 64) {
      prefetch(from.data + line, kBytesAhead);
    }
    if (from.dtype == Dtype::kInt64 && at + count >= kWordBits) {
      const int before = kWordBits - count;  // a row's last stretch overlaps the one before it
      return valid & places_of(ids, reinterpret_cast<const Index*>(from.data) - before) >> before;
    }
    double decoded[kWordBits];
    if (count < kWordBits) __builtin_memset(decoded, 0, sizeof decoded);
    decode(from, count, decoded);
    return valid & places_of(ids, decoded);
  }

  // The position after `ids` if the valid tokens from `at` on begin with them, or else 0.
  Index follow(Ids ids, Index at) const {
    for (Index which = 0; which < ids.count; ++which, ++at) {
      while (at < length_ && !is_valid(at)) ++at;
      if (at == length_) return 0;
      double id;
      decode(tokens_.from(at), 1, &id);
      if (id != static_cast<double>(ids.ids[which])) return 0;
    }
    return at;
  }

  const Run tokens_;
  char* const flags_;
  const Index length_;
  const bool is_masked_;
};

template <class Visit>
void for_each_id_row(const Rows& rows, TokenIds tokens, FlagOutput flags, Visit visit) {
  parallel_for(rows.count, rows.start(rows.count), [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) visit(IdRow(rows, row, tokens, flags));
  });
}

template <class T>
void completion_mask(const Rows& rows, TokenIds tokens, Ids stop, FlagOutput flags) {
  for_each_id_row(rows, tokens, flags, [=](const IdRow& row) {
    const Index end = row.after({stop, {}}, 0);
    row.keep(0, end);
    row.clear(end, row.length());
  });
}

template <class T>
void span_mask(const Rows& rows, TokenIds tokens, Ids start, Ids end, bool inside,
               FlagOutput flags) {
  for_each_id_row(rows, tokens, flags, [=](const IdRow& row) {
    bool is_inside = inside;
    for (Index at = 0, next; at < row.length(); at = next, is_inside = !is_inside) {
      next = row.after(in_sequence(is_inside ? end : start), at);
      is_inside ? row.keep(at, next) : row.clear(at, next);
    }
  });
}

}  // namespace
}  // namespace rk
