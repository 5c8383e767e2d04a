// Between per-token and per-response data.
#pragma once

#include "core/loop/loop.h"

namespace rk {
namespace {

template <class T>
void sequence_lengths(const Rows& rows, Like, CountOutput lengths) {
  count_tokens(rows, lengths);
}

template <class T, class Values, class Target>
void sum_responses(const Rows& rows, Values x, Target sums) {
  sum_tokens<T>(rows, sums, [](auto x) { return x; }, wide(x));
}

template <class T>
void sequence_sum(const Rows& rows, Tokens x, ResponseOutput sums) {
  sum_responses<T>(rows, x, sums);
}

template <class T>
void to_tokens_backward(const Rows& rows, Input<kPerToken | kAnyValue> upstream,
                        ResponseOutput grad) {
  sum_responses<T>(rows, upstream, grad);
}

template <class T, class Values>
void repeat_on_tokens(const Rows& rows, Values values, TokenOutput tokens) {
  map_tokens<T>(rows, tokens, [](double value) { return splat<Vec<T>>(value); }, per_row(values));
}

template <class T>
void to_tokens(const Rows& rows, Input<kPerResponse | kOnTokens> values, Like, TokenOutput tokens) {
  repeat_on_tokens<T>(rows, values, tokens);
}

template <class T>
void sequence_sum_backward(const Rows& rows, ResponseUpstream upstream, Like, TokenOutput grad) {
  repeat_on_tokens<T>(rows, upstream, grad);
}

}  // namespace
}  // namespace rk
