// How the losses weigh their tokens, that reduction by itself, and the scaling of their gradients.
#pragma once

#include "kernels/sequences.h"

namespace rk {

struct Reduction {
  bool by_sequence;
  double denominator = 0;  // 0 stands for the batch's own count

  template <class Visit>
  void fields(Visit visit) {
    visit("by_sequence", by_sequence), visit("denominator", denominator);
  }
};

namespace {

// A token's share of a loss: 1 / denominator, and by sequence also over its response's length.
class TokenShares {
 public:
  // A gradient is written in the same pass as its loss, so the tokens are counted beforehand.
  TokenShares(const Rows& rows, Reduction reduction)
      : TokenShares(rows, reduction, [&](Index* lengths) {
          if (reduction.by_sequence || reduction.denominator == 0) count_tokens(rows, {lengths});
        }) {}

  // measure(lengths) writes each row's number of valid tokens.
  template <class Measure>
  TokenShares(const Rows& rows, Reduction reduction, Measure measure)
      : lengths_(rows.count), reduction_(reduction) {
    measure(lengths_.data());
    if (reduction.denominator > 0) return;
    Index count = 0;
    for (Index row = 0; row < rows.count; ++row) {
      count += reduction.by_sequence ? lengths_[row] > 0 : lengths_[row];
    }
    reduction_.denominator = static_cast<double>(count > 0 ? count : 1);
  }

  // Known only if the rows were measured.
  bool is_empty(Index row) const { return lengths_[row] == 0; }

  // A function from a non-empty response to the share of each of its tokens.
  auto of_row() const {
    return [this](Index row) {
      const double length = reduction_.by_sequence ? static_cast<double>(lengths_[row]) : 1;
      return 1 / (reduction_.denominator * length);
    };
  }

 private:
  const Scratch<Index> lengths_;
  Reduction reduction_;
};

// Also returns the share of each response's tokens, from which the gradient follows.
template <class T>
void mean(const Rows& rows, Tokens x, Reduction reduction, ScalarOutput result,
          ResponseOutput shares) {
  const Scratch<double> sums(rows.count);
  const TokenShares token_shares(rows, reduction, [&](Index* counts) {
    const auto keep = [=, to = sums.data()](Index row, double sum, Index tokens) {
      to[row] = sum, counts[row] = tokens;
    };
    sum_responses<T>(rows, x, keep);
  });
  double total = 0;
  for (Index row = 0; row < rows.count; ++row) {
    const double share = token_shares.is_empty(row) ? 0 : token_shares.of_row()(row);
    total += share * sums[row];
    shares.set(row, share);
  }
  result.set(0, total);
}

template <class T>
void mean_backward(const Rows& rows, ResponseUpstream shares, Like, double upstream,
                   TokenOutput grad) {
  repeat_on_tokens<T>(rows, [=](Index row) { return upstream * shares[row]; }, grad);
}

// A loss's gradient times the upstream one, which may have overflowed: zeros must stay zeros.
template <class T>
void scale_gradient(const Rows& rows, Input<kPerToken | kAnyValue> grad, double upstream,
                    TokenOutput scaled) {
  map_tokens<T>(rows, scaled, [=](auto x) { return where(x != 0, x * T(upstream)); }, grad);
}

}  // namespace
}  // namespace rk
