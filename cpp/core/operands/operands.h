// What a formula's arguments can come from.
//
// An operand's open(tile, buffer) returns a reader, and reader(lanes) is the value for one vector.
#pragma once

#include "core/runtime/arguments.h"
#include "core/tiles/tile.h"

namespace rk {
namespace {

// The base of operands that need their row on one thread, from its last token to its first.
struct NeedsWholeRows {};

// The base of those that also need the valid tokens side by side, with the holes squeezed out.
struct NeedsNeighbours : NeedsWholeRows {};

template <class T, bool kChecked, bool kWide>
struct TokenReader {
  const T* tokens;

  template <class Lanes>
  RK_INLINE auto operator()(Lanes lanes) const {
    const Vec<T> x = lanes.load(tokens + lanes.at);
    if (kChecked) lanes.check(x);
    if constexpr (kWide) {
      return lanes.load_wide(tokens + lanes.at);
    } else {
      return x;
    }
  }
};

// An input, as Vec<T> or, with kWide, as Wide<T>. A per-response one has its row's value on every
// token. Values that must be finite are checked as they are read.
template <unsigned kRules, bool kWide>
struct Load {
  static_assert(!(kRules & kOptional), "give an optional input a value with or_else()");
  static_assert(!(kWide && (kRules & kPerResponse)), "only per-token inputs are read wide");
  static constexpr bool kChecked = !(kRules & (kAnyValue | kVocabulary));

  Column column;

  template <class T, bool kBackward>
  RK_INLINE auto open(Tile<T, kBackward> tile, Buffer<T>& buffer) const {
    if constexpr (!(kRules & kPerResponse)) {
      return TokenReader<T, kChecked, kWide>{tile.read(column, buffer)};
    } else if constexpr (!(kRules & kPerToken)) {
      const auto value = splat<Vec<T>>(column[tile.row]);
      if (kChecked) tile.check(value);  // it may be too large for T
      return [value](auto) RK_LAMBDA { return value; };
    } else {
      // A per-response value is one vector in the buffer, which is read over and over.
      if (column.per_response) store(buffer.tokens, splat<Vec<T>>(column[tile.row]));
      const TokenReader<T, kChecked, false> reader{column.per_response ? buffer.tokens
                                                                       : tile.read(column, buffer)};
      return [reader, moves = column.per_response ? Index{0} : ~Index{0}](auto lanes) RK_LAMBDA {
        lanes.at &= moves;
        return reader(lanes);
      };
    }
  }
};

// Hands a per-token input to the formula in float64.
template <unsigned kRules>
Load<kRules, true> wide(Input<kRules> input) {
  return {input};
}

// The same for one step; see steps.h.
template <class T, bool kChecked>
RK_INLINE TokenReader<T, kChecked, true> wide(TokenReader<T, kChecked, false> reader) {
  return {reader.tokens};
}

// An optional input, or `fallback` if it is absent.
template <unsigned kRules, unsigned kFallbackRules>
Input<(kRules & ~kOptional) | kFallbackRules> or_else(Input<kRules> input,
                                                      Input<kFallbackRules> fallback) {
  return {input.data ? Column{input} : Column{fallback}};
}

// The number 1, for every response.
inline Responses ones() {
  static constexpr double kOne = 1;
  return {{reinterpret_cast<const char*>(&kOne), 0, nullptr, 0, Dtype::kFloat64, true}};
}

// An operand that hands the formula function(row), whatever its type. It is not checked.
// Between steps, its reader gives that value if it is called with no lanes.
template <class Function>
struct PerRow {
  Function function;

  template <class T, bool kBackward>
  RK_INLINE auto open(Tile<T, kBackward> tile, Buffer<T>&) const {
    return [value = function(tile.row)](auto...) RK_LAMBDA { return value; };
  }
};

template <class Function>
PerRow<Function> per_row(Function function) {
  return {function};
}

// A per-response input as a double.
template <unsigned kRules>
auto per_row(Input<kRules> input) {
  static_assert(!(kRules & kPerToken));
  return per_row([input](Index row) { return input[row]; });
}

template <class State>
auto per_row(PerPosition<State> states) {
  return per_row([states](Index row) { return states[row]; });
}

// A per-response input as Wide<T>: its value on the row's last valid token, and 0 on the others.
struct OnLastToken : NeedsWholeRows {
  Column column;

  template <class T>
  RK_INLINE auto open(Tile<T, true> tile, Buffer<T>&) const {
    return [value = tile.is_first ? column[tile.row] : 0](auto lanes) RK_LAMBDA {
      if constexpr (!decltype(lanes)::kTail) return Wide<T>{};
      const int lane = lanes.count - 1;
      return Wide<T>{in_lane<F64>(lane, value), in_lane<F64>(lane - kLanes<double>, value)};
    };
  }
};

inline OnLastToken on_last_token(const Column& per_response) { return {{}, per_response}; }

template <unsigned kRules>
Load<kRules, false> as_operand(Input<kRules> input) {
  return {input};
}

template <class Operand>
Operand as_operand(Operand operand) {
  return operand;
}

}  // namespace
}  // namespace rk
