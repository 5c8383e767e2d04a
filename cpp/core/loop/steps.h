// For a formula that is too long for one loop. Two exponentials, or one and a scan, run out of
// registers; a few short loops over a stretch of tokens that stays in L1 are up to twice as fast.
#pragma once

#include "core/loop/row_loop.h"
#include "core/loop/tile_rule.h"

namespace rk {
namespace {

// Carries one Vec<T> per token from one step to the next.
template <class T>
class Local {
 public:
  template <class Lanes>
  RK_INLINE void write(Lanes lanes, Vec<T> value) {
    store(values_ + lanes.at, value);
  }
  template <class Lanes>
  RK_INLINE Vec<T> operator()(Lanes lanes) const {
    return load(values_ + lanes.at);
  }

 private:
  alignas(64) T values_[kTileSize];
};

// The same for a Wide<T>.
template <class T>
class WideLocal {
 public:
  template <class Lanes>
  RK_INLINE void write(Lanes lanes, Wide<T> value) {
    store_wide(values_ + lanes.at, value);
  }
  template <class Lanes>
  RK_INLINE Wide<T> operator()(Lanes lanes) const {
    const double* from = values_ + lanes.at;
    return {load(from), load(from + kLanes<T> - kLanes<double>)};
  }

 private:
  alignas(64) double values_[kTileSize];
};

// Reads a per-token input that an earlier step has read and checked, or an output that it wrote.
template <class ReaderOrWriter>
RK_INLINE auto again(const ReaderOrWriter& earlier) {
  return [tokens = earlier.tokens](auto lanes)
             RK_LAMBDA { return lanes.reload(tokens + lanes.at); };
}

// Like map_tokens, but for each stretch of tokens it calls steps(step, outs, ins...), where `outs`
// is a tuple with one entry for each target and `ins` has one for each input. Then
// step(std::tie(some of outs, or Locals), formula, some of ins, or Locals) applies one formula.
//
// An `if` among the steps costs nothing in their vector loops.
template <class T, class Targets, class Steps, class... Inputs>
void map_tokens_in_steps(const Rows& rows, Targets targets, Steps steps, Inputs... inputs) {
  const auto rule = tile_rule<T>(targets, steps, inputs...);
  const auto finish_row = [&](Index row, const auto& sum) { rule.finish_row(row, sum); };
  if constexpr (decltype(rule)::kNeedsWholeRows) {
    rule.finish(rows, sum_whole_rows<T>(rows, rule, finish_row));
  } else {
    rule.finish(rows, sum_blocks<T>(rows, rule, finish_row));
  }
}

}  // namespace
}  // namespace rk
