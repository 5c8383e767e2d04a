// The loops that kernels call. A kernel brings a formula: a lambda from one vector of each operand
// to its results. The loop owns threads, layouts, storage types, masks, tails, the check for NaN
// and infinity, and the order of summation.
//
// A value is a Vec<T>, with one token per lane, or a Wide<T>: the same tokens in float64, as
// widen(x) makes them. Write a constant beside a Vec<T> as T(number), and capture by value, so that
// constants stay in registers. The formula also runs on masked tokens between valid ones, and its
// results are cleared there; only a scan has those holes squeezed out.
//
// Operands (core/operands/): an input, wide(), per_row(), on_last_token() and backward_scan(); and
// row_mean() in row_mean.h.
// Targets (core/targets/): a TokenOutput, flags(), row_sums(), batch_sum(), batch_mean(),
// batch_moments(), batch_max() and batch_correlation().
// The types of a kernel's parameters are in core/runtime/arguments.h. For a long formula, see
// steps.h.
#pragma once

#include "core/loop/row_sums.h"
#include "core/loop/steps.h"

namespace rk {
namespace {

// Applies formula(inputs...) to every valid token.
//
// `targets` is a target (targets/targets.h), or a std::tuple of them if the formula returns a
// tuple. A TokenOutput stores its value. Each of `inputs` is an Input or an operand
// (operands/operands.h).
template <class T, class Targets, class Formula, class... Inputs>
void map_tokens(const Rows& rows, Targets targets, Formula formula, Inputs... inputs) {
  map_tokens_in_steps<T>(rows, targets, single_step(formula), inputs...);
}

template <class Operand>
constexpr bool kIgnoresItsRow = false;
template <unsigned kRules, bool kWide>
constexpr bool kIgnoresItsRow<Load<kRules, kWide>> = !(kRules & kPerResponse);

// Sums formula(inputs...) over each response. `target` is a ResponseOutput, or a function
// as row_sums() takes it.
template <class T, class Target, class Formula, class... Inputs>
void sum_tokens(const Rows& rows, Target target, Formula formula, Inputs... inputs) {
  if constexpr ((kIgnoresItsRow<decltype(as_operand(inputs))> && ...)) {
    if (has_short_rows(rows)) return sum_short_rows<T>(rows, row_sums(target), formula, inputs...);
  }
  map_tokens<T>(rows, row_sums(target), formula, inputs...);
}

}  // namespace
}  // namespace rk
