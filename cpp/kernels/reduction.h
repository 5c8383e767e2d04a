// How the losses weigh their tokens, and scale their gradients.
#pragma once

#include "core/loop/loop.h"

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
// A gradient is written in the same pass as its loss, so the tokens are counted beforehand.
class TokenShares {
 public:
  TokenShares(const Rows& rows, Reduction reduction) : lengths_(rows.count), reduction_(reduction) {
    const bool given = reduction.denominator > 0;
    if (reduction.by_sequence || !given) count_tokens(rows, {lengths_.data()});
    if (given) return;
    Index count = 0;
    for (Index row = 0; row < rows.count; ++row) {
      count += reduction.by_sequence ? lengths_[row] > 0 : lengths_[row];
    }
    reduction_.denominator = static_cast<double>(count > 0 ? count : 1);
  }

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

// A loss's gradient times the upstream one, which may have overflowed: zeros must stay zeros.
template <class T>
void scale_gradient(const Rows& rows, Input<kPerToken | kAnyValue> grad, double upstream,
                    TokenOutput scaled) {
  map_tokens<T>(rows, scaled, [=](auto x) { return where(x != 0, x * T(upstream)); }, grad);
}

}  // namespace
}  // namespace rk
