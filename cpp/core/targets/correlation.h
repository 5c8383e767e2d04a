// A target for Pearson's correlation of the two values that a formula gives each token.
#pragma once

#include "core/targets/moments.h"

namespace rk {
namespace {

template <class V>
struct Pair {
  V x, y;
};

struct CoMoments {
  Moments x, y;
  double products = 0;  // the sum of the products of the two deviations

  RK_INLINE void operator+=(const CoMoments& other) {
    if (other.x.count == 0) return;
    const double weight = x.count * other.x.count / (x.count + other.x.count);
    products += other.products + (other.x.mean - x.mean) * (other.y.mean - y.mean) * weight;
    x += other.x;
    y += other.y;
  }
};

// A spread that is tiny, or tiny beside its mean, has lost its digits in float32.
RK_INLINE bool overflowed(const CoMoments& all) {
  const auto is_tiny = [](Moments of) {
    return of.m2 < of.count * (1e-30 + 1e-4 * of.mean * of.mean);
  };
  return is_tiny(all.x) || is_tiny(all.y);
}

// NaN if either value never varies.
struct BatchCorrelation : BasicTarget<CoMoments> {
  double* result;

  // A tile's values, measured from the mean of its first vector. One value would not do as the
  // origin: if it were an outlier, float32 squares would drown the spread of the others.
  template <class T>
  struct Deviations {
    Vec<T> origin{}, sum{}, squares{};

    template <class Lanes>
    RK_INLINE Vec<T> add(Lanes lanes, Vec<T> value) {
      if (__builtin_expect(lanes.at == 0, false)) {
        const double tokens = __builtin_popcount(lanes.valid);
        origin = splat<Vec<T>>(value[0] + total(lanes.tokens_only(value - value[0])) / tokens);
      }
      const Vec<T> deviation = lanes.tokens_only(value - origin);
      sum += deviation;
      squares += deviation * deviation;
      return deviation;
    }
    RK_INLINE Moments close(double count) const {
      return Moments::around(origin[0], count, total(sum), total(squares));
    }
  };

  template <class T>
  struct Writer {
    double count;
    Deviations<T> x{}, y{};
    Vec<T> products{};

    template <class Lanes>
    RK_INLINE void write(Lanes lanes, Pair<Vec<T>> pair) {
      products += x.add(lanes, pair.x) * y.add(lanes, pair.y);
    }
    RK_INLINE CoMoments close() const {
      const double centred = total(products) - total(x.sum) / count * total(y.sum);
      return {x.close(count), y.close(count), centred};
    }
  };

  // Forwards only: a tile's first vector is then the first to be written.
  template <class T>
  RK_INLINE Writer<T> open(Tile<T, false> tile, Buffer<T>&) const {
    return {static_cast<double>(tile.tokens())};
  }
  RK_INLINE void finish(const CoMoments& all, Index) const {
    const double spread = __builtin_sqrt(all.x.m2) * __builtin_sqrt(all.y.m2);
    const double r = spread > 0 ? all.products / spread : __builtin_nan("");
    *result = r > 1 ? 1 : r < -1 ? -1 : r;
  }
};

inline BatchCorrelation batch_correlation(double& result) { return {{}, &result}; }

}  // namespace
}  // namespace rk
