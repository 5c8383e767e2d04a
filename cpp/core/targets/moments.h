// A target for the count, the mean and the sum of squared deviations of a formula's values.
#pragma once

#include "core/targets/targets.h"

namespace rk {

struct Moments {
  double count = 0, mean = 0, m2 = 0;

  // From the sums of the deviations from `origin`, and of their squares.
  static RK_INLINE Moments around(double origin, double count, double sum, double squares) {
    const double shift = sum / count;
    return {count, origin + shift, squares - shift * shift * count};
  }

  // The pairwise update of Chan, Golub and LeVeque.
  RK_INLINE void operator+=(const Moments& other) {
    if (other.count == 0) return;
    if (count == 0) return void(*this = other);
    const double both = count + other.count, gap = other.mean - mean, share = other.count / both;
    *this = {both, mean + gap * share, m2 + other.m2 + gap * gap * count * share};
  }

  template <class Visit>
  void fields(Visit visit) {
    visit("count", count), visit("mean", mean), visit("m2", m2);
  }
};

namespace {

struct BatchMoments : BasicTarget<Moments> {
  Moments* result;

  template <class T>
  struct Writer {
    double count;
    // Deviations are measured from the tile's first value, so a small spread survives a large mean.
    Wide<T> origin{}, sum{}, squares{};
    bool has_origin = false;

    template <class Lanes, class Value>
    RK_INLINE void write(Lanes lanes, Value any_width) {
      const Wide<T> value = widen(any_width);
      if (__builtin_expect(!has_origin, false)) origin = value.low()[0], has_origin = true;
      const Wide<T> deviation = lanes.tokens_only(value - origin);
      sum += deviation;
      squares += deviation * deviation;
    }
    RK_INLINE Moments close() const {
      return Moments::around(origin.low()[0], count, total(sum), total(squares));
    }
  };

  template <class T, bool kBackward>
  RK_INLINE Writer<T> open(Tile<T, kBackward> tile, Buffer<T>&) const {
    return {static_cast<double>(tile.tokens())};
  }
  RK_INLINE void finish(const Moments& all, Index) const { *result = all; }
};

inline BatchMoments batch_moments(Moments& result) { return {{}, &result}; }

}  // namespace
}  // namespace rk
