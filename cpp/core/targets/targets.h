// Where a formula's results can go.
//
// A target's open(tile, buffer) returns a writer. writer.write(lanes, value) takes one
// vector, and writer.close() returns the tile's Sum. The loop adds those up, and calls
// finish_row(row, sum, its valid tokens) for each row and finish(sum, tokens) for the batch. Masked
// positions that no tile covers go to skip(row, start, count).
#pragma once

#include "core/runtime/arguments.h"
#include "core/tiles/tile.h"

namespace rk {
namespace {

struct Nothing {
  RK_INLINE void operator+=(Nothing) {}
};

// The defaults: a target overrides the steps that it needs.
template <class TileSum>
struct BasicTarget {
  using Sum = TileSum;
  RK_INLINE void skip(Index, Index, Index) const {}
  RK_INLINE void finish_row(Index, const Sum&, Index) const {}
  RK_INLINE void finish(const Sum&, Index) const {}
};

// Stores each token's value. With kMayBeAbsent, an output that is not wanted is skipped.
template <bool kMayBeAbsent>
struct Store : BasicTarget<Nothing> {
  Output output;

  template <class T, bool kBackward>
  struct Writer {
    const Output& output;
    Tile<T, kBackward> tile;
    Buffer<T>& buffer;
    T* tokens;

    template <class Lanes, class Value>
    RK_INLINE void write(Lanes lanes, Value value) {
      if (!kMayBeAbsent || tokens) lanes.store(tokens + lanes.at, value);
    }
    RK_INLINE Nothing close() {
      if (!kMayBeAbsent || tokens) tile.flush(output, buffer);
      return {};
    }
  };

  template <class T, bool kBackward>
  RK_INLINE Writer<T, kBackward> open(Tile<T, kBackward> tile, Buffer<T>& buffer) const {
    return {output, tile, buffer,
            !kMayBeAbsent || output.data ? tile.write(output, buffer) : nullptr};
  }

  RK_INLINE void skip(Index row, Index start, Index count) const {
    if (output.data && !output.is_zeroed) output.clear(row, start, count);
  }
};

// A sum in float64 that keeps its lanes apart. Adding them is slow, so it waits until the end.
struct LaneSums {
  F64 lanes{};
  RK_INLINE void operator+=(LaneSums other) { lanes += other.lanes; }
};

// Adds up a tile in the type of the formula's value, Vec<T> or Wide<T>. Tiles are added in float64.
template <class T>
class Adder {
 public:
  RK_INLINE explicit Adder(double weight = 1) : weight_(weight) {}

  template <class Lanes>
  RK_INLINE void write(Lanes lanes, Vec<T> value) {
    sum_ += lanes.tokens_only(value);
  }
  template <class Lanes>
  RK_INLINE void write(Lanes lanes, Wide<T> value) {
    wide_sum_ += lanes.tokens_only(value);
  }
  RK_INLINE LaneSums close() const { return {weight_ * fold_parts(widen(sum_) + wide_sum_)}; }

 private:
  const double weight_;
  Vec<T> sum_{};
  Wide<T> wide_sum_;
};

// Calls take(row, sum) or take(row, sum, valid tokens) for each response, on any thread. An empty
// response's sum is 0.
template <class Take>
struct RowSums : BasicTarget<LaneSums> {
  Take take;

  template <class T, bool kBackward>
  RK_INLINE Adder<T> open(Tile<T, kBackward>, Buffer<T>&) const {
    return Adder<T>();
  }
  RK_INLINE void finish_row(Index row, LaneSums sum, Index tokens) const {
    give(row, total(sum.lanes), tokens);
  }
  RK_INLINE void give(Index row, double sum, [[maybe_unused]] Index tokens) const {
    if constexpr (std::is_invocable_v<Take, Index, double>) {
      take(row, sum);
    } else {
      take(row, sum, tokens);
    }
  }
};

template <class Take>
RowSums<Take> row_sums(Take take) {
  return {{}, take};
}

inline auto row_sums(ResponseOutput output) {
  return row_sums([output](Index row, double sum) { output.set(row, sum); });
}

// The sum over the batch of weight(row) * value.
template <class Weight>
struct BatchSum : BasicTarget<LaneSums> {
  double* result;
  Weight weight;

  template <class T, bool kBackward>
  RK_INLINE Adder<T> open(Tile<T, kBackward> tile, Buffer<T>&) const {
    return Adder<T>(weight(tile.row));
  }
  RK_INLINE void finish(LaneSums sum, Index) const { *result = total(sum.lanes); }
};

template <class Weight>
BatchSum<Weight> batch_sum(double& result, Weight weight) {
  return {{}, &result, weight};
}

// The mean over the batch's valid tokens, or 0 if it has none.
struct BatchMean : BasicTarget<LaneSums> {
  double* result;

  template <class T, bool kBackward>
  RK_INLINE Adder<T> open(Tile<T, kBackward>, Buffer<T>&) const {
    return Adder<T>();
  }
  RK_INLINE void finish(LaneSums sum, Index tokens) const {
    *result = tokens > 0 ? total(sum.lanes) / static_cast<double>(tokens) : 0;
  }
};

inline BatchMean batch_mean(double& result) { return {{}, &result}; }

// The largest of the batch's values, which must not be negative; 0 if it has none.
struct LaneMaxima {
  F64 lanes{};
  RK_INLINE void operator+=(LaneMaxima other) { lanes = max(lanes, other.lanes); }
};

struct BatchMax : BasicTarget<LaneMaxima> {
  double* result;

  template <class T>
  struct Writer {
    Vec<T> largest{};

    template <class Lanes>
    RK_INLINE void write(Lanes lanes, Vec<T> value) {
      largest = max(largest, lanes.tokens_only(value));
    }
    RK_INLINE LaneMaxima close() const {
      return {max(widen(largest).low(), widen(largest).high())};
    }
  };

  template <class T, bool kBackward>
  RK_INLINE Writer<T> open(Tile<T, kBackward>, Buffer<T>&) const {
    return {};
  }
  RK_INLINE void finish(LaneMaxima all, Index) const {
    *result = fold_lanes(all.lanes, [](F64 a, F64 b) { return max(a, b); })[0];
  }
};

inline BatchMax batch_max(double& result) { return {{}, &result}; }

// Whether a batch's Sum shows that float32 was too narrow for a term, or for a tile's sum of them.
template <class Sum>
RK_INLINE bool overflowed(const Sum&) {
  return false;
}
RK_INLINE bool overflowed(double sum) { return !__builtin_isfinite(sum); }
RK_INLINE bool overflowed(LaneSums sum) { return overflowed(total(sum.lanes)); }

template <class Given>
auto as_target(Given given) {
  if constexpr (std::is_base_of_v<TokenOutput, Given>) {
    return Store<false>{{}, given};
  } else {
    return given;
  }
}

template <class Result>
Store<true> as_target(IfWanted<Result> output) {
  static_assert(std::is_base_of_v<TokenOutput, Result>);
  return {{}, output};
}

}  // namespace
}  // namespace rk
