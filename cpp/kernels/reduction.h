// How the losses add up their tokens, and scale their gradients.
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

// A loss's gradient times the upstream one, which may have overflowed: zeros must stay zeros.
template <class T>
void scale_gradient(const Rows& rows, Column in, double upstream, Output out) {
  map_tiles<T>(rows, [&](Tile<T>& tile) RK_LAMBDA {
    const T* grad = tile.read(in);
    T* scaled = tile.write(out);
    tile.each([=](auto lanes) RK_LAMBDA {
      const Vec<T> x = lanes.load_unchecked(grad);
      lanes.store(scaled, where(x != 0, x * T(upstream)));
    });
  });
}

RK_INLINE double token_share(const Reduction& reduction, Index row) {
  const double length = reduction.lengths ? static_cast<double>(reduction.lengths[row]) : 1;
  return 1 / (reduction.denominator * length);
}

}  // namespace
}  // namespace rk
