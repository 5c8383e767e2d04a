// How the losses add up their tokens.
#pragma once

#include "core/row_loop.h"
#include "kernels/table.h"

namespace rk {
namespace {

struct LossSum : LossTotals {
  RK_INLINE void operator+=(const LossSum& other) {
    loss += other.loss;
    tokens += other.tokens;
    clipped += other.clipped;
    approx_kl += other.approx_kl;
    kl += other.kl;
  }
};

RK_INLINE double token_share(const Reduction& reduction, Index row) {
  const double length = reduction.lengths ? static_cast<double>(reduction.lengths[row]) : 1;
  return 1 / (reduction.denominator * length);
}

}  // namespace
}  // namespace rk
