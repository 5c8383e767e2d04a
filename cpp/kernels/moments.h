// Count, mean and sum of squared deviations, and whitening by them.
#pragma once

#include "core/row_loop.h"
#include "kernels/table.h"

namespace rk {
namespace {

// The pairwise update of Chan, Golub and LeVeque.
Moments merge_moments(Moments a, Moments b) {
  if (a.count == 0) return b;
  if (b.count == 0) return a;
  const double count = a.count + b.count, gap = b.mean - a.mean, share = b.count / count;
  return {count, a.mean + gap * share, a.m2 + b.m2 + gap * gap * a.count * share};
}

struct MomentSum : Moments {
  RK_INLINE void operator+=(const MomentSum& other) { *this = {merge_moments(*this, other)}; }
};

template <class T>
Moments moments(const Rows& rows, Column in) {
  return sum_tiles<T>(rows, [&](Tile<T>& tile) RK_LAMBDA {
    const T* x = tile.read(in);
    // Measured from one of the values, a small spread survives a large mean.
    const T origin = x[0];
    Wide<T> sum{}, squares{};
    tile.each([&](auto lanes) RK_LAMBDA {
      const Wide<T> deviation = widen(lanes.fill(lanes.load(x), origin)) - origin;
      sum += deviation;
      squares += deviation * deviation;
    });
    const double count = tile.size, shift = total(sum) / count;
    return MomentSum{{count, origin + shift, total(squares) - shift * shift * count}};
  });
}

template <class T>
void whiten(const Rows& rows, Column in, double mean, double scale, Output out) {
  map_tiles<T>(rows, [&](Tile<T>& tile) RK_LAMBDA {
    const T* x = tile.read(in);
    T* whitened = tile.write(out);
    tile.each([=](auto lanes)
                  RK_LAMBDA { lanes.store(whitened, (lanes.load_wide(x) - mean) * scale); });
  });
}

}  // namespace
}  // namespace rk
