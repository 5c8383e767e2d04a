#include "kernels/turns.h"

namespace rk {
namespace {

using Word = StoredMask::Word;

// Calls visit(first position, edges) for each word in which a turn begins or ends. An edge is a
// position that differs from the one before it, so edges alternately begin and end a turn.
template <class Visit>
void for_each_edges(StoredMask::Row row, Visit visit) {
  Word before = 0;
  for (Index at = 0; at <= row.count; ++at) {
    const Word word = at < row.count ? row.words[at] : 0;
    if (const Word edges = word ^ (word << 1 | before)) visit(at * kWordBits, edges);
    before = word >> (kWordBits - 1);
  }
}

Index count_turns(StoredMask::Row row) {
  Index count = 0;
  for_each_edges(row, [&](Index, Word edges) { count += __builtin_popcountll(edges); });
  return count / 2;
}

// In blocks of a fixed size, which compilers vectorise even at -O2.
template <class T>
void fill(T* at, T* end, T value) {
  constexpr int kBlock = 64 / sizeof(T);
  for (; end - at >= kBlock; at += kBlock) {
    prefetch(at, 2048);
#pragma GCC unroll 16
    for (int lane = 0; lane < kBlock; ++lane) at[lane] = value;
  }
  for (; at < end; ++at) *at = value;
}

}  // namespace

Turns::Turns(const Rows& rows, StoredMask::Reader read) {
  const StoredMask mask(rows, read, count_turns);
  offsets_ = mask.totals();
  spans_.resize(count());
  const Index work = rows.start(rows.count) / kWordBits + count();
  parallel_for(rows.count, work, [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      Span* span = spans_.data() + (*offsets_)[row];
      bool inside = false;
      const auto take = [&](Index first, Word edges) {
        for (; edges; edges &= edges - 1, inside = !inside) {
          (inside ? span++->end : span->begin) = first + __builtin_ctzll(edges);
        }
      };
      for_each_edges(mask.row(row, rows.start(row), rows.length(row)), take);
    }
  });
}

Span Turns::span(const Rows& rows, Index row, Index turn, Part part) const {
  const auto [begin, end] = spans_[turn];
  if (part == Part::kAll) return {begin, end};
  if (part == Part::kFirst) return {begin, begin + 1};
  if (part == Part::kLast) return {end - 1, end};
  return {begin, turn + 1 < (*offsets_)[row + 1] ? spans_[turn + 1].begin : rows.length(row)};
}

// The parts are a batch of their own, whose rows lie apart.
bool Turns::sum(const Kernels& kernels, const Rows& rows, Part part, Column x, Output sums) const {
  std::vector<Index> offsets(count() + 1);
  std::vector<Run> runs(count());
  for (Index row = 0, turn = 0; row < rows.count; ++row) {
    for (; turn < (*offsets_)[row + 1]; ++turn) {
      const auto [begin, end] = span(rows, row, turn, part);
      runs[turn] = x.at(row, rows.origin(row) + begin - offsets[turn]);
      offsets[turn + 1] = offsets[turn] + end - begin;
    }
  }
  int faults = 0;
  x.rows = runs.data();
  kernels.sequence_sum({count(), offsets.data(), 0, {}, false, false, &faults}, {x}, {sums});
  return !(faults & kBadInput);
}

template <class T>
void Turns::spread_as(const Rows& rows, Part part, const double* values, Output tokens) const {
  parallel_for(rows.count, rows.start(rows.count), [&](Index first, Index last) {
    for (Index row = first; row < last; ++row) {
      T* const to = reinterpret_cast<T*>(tokens.at(row, rows.origin(row)));
      Index done = 0;
      for (Index turn = (*offsets_)[row]; turn < (*offsets_)[row + 1]; ++turn) {
        const auto [begin, end] = span(rows, row, turn, part);
        if (!tokens.is_zeroed) fill<T>(to + done, to + begin, 0);
        fill(to + begin, to + end, static_cast<T>(values[turn]));
        done = end;
      }
      if (!tokens.is_zeroed) fill<T>(to + done, to + rows.length(row), 0);
    }
  });
}

void Turns::spread(const Rows& rows, Part part, const std::vector<double>& values,
                   Output tokens) const {
  tokens.dtype == Dtype::kFloat32 ? spread_as<float>(rows, part, values.data(), tokens)
                                  : spread_as<double>(rows, part, values.data(), tokens);
}

}  // namespace rk
