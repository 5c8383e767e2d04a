// What log-probabilities and entropy need of a vocabulary's logits, or of a stretch of them.
// `_torch/tile_kernels.py` has twins of the softmax kernels for other devices, and `_logits/` does
// what is per position.
#pragma once

#include "core/loop/loop.h"
#include "core/loop/softmax.h"

namespace rk {

// A logit's gradient is -p * (slope * log p + offset).
struct SoftmaxGradient {
  Normaliser normaliser;
  double slope, offset;
};

struct LogitSummary {
  double sum, largest;
  double best;  // the first id that has the largest logit
};

namespace {

// The term is z, whose mean gives the entropy.
template <class T>
void softmax_sums(const Rows& rows, Logits logits, PerPosition<SoftmaxSums<1>> state,
                  double temperature) {
  fold_softmax<T>(rows, state, temperature, [](auto z) { return z; }, logits);
}

template <class T>
void softmax_backward(const Rows& rows, Logits logits, PerPosition<SoftmaxGradient> state,
                      double temperature, GradientOf<0> grad) {
  using V = Vec<T>;
  const auto formula = [=](V logit, SoftmaxGradient row) {
    const Exp<V> p(log_softmax<T>(logit, row.normaliser, temperature));
    return p.value() * (p.floored() * T(-row.slope) - T(row.offset));
  };
  map_tokens<T>(rows, grad, formula, logits, per_row(state));
}

// `first_id` is that of the first of these logits.
template <class T>
void logit_summary(const Rows& rows, Logits logits, PerPosition<LogitSummary> state,
                   Index first_id) {
  using V = Vec<T>;
  const auto add = [=](LogitSummary& row, Tile<T, false> tile, const T* from) {
    V sum{}, largest = splat<V>(row.largest);
    tile.each([&](auto lanes) RK_LAMBDA {
      const V x = lanes.load(from + lanes.at);
      sum += x;
      largest = max(lanes.tokens_or(x, -T(__builtin_inf())), largest);
    });
    row.sum += total(sum);
    if (!any(largest > T(row.largest))) return;
    for (int at = 0; at < tile.size(); ++at) {
      if (from[at] > row.largest)
        row.largest = from[at], row.best = first_id + tile.window.start + at;
    }
  };
  fold_logits<T>(rows, state, add, logits);
}

}  // namespace
}  // namespace rk
