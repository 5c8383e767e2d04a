// Softmax statistics over a whole vocabulary, reading each row from memory once per direction.
#pragma once

#include "core/exp.h"
#include "core/vocabulary_loop.h"
#include "kernels/table.h"

namespace rk {
namespace {

template <class T>
constexpr T kBanned = -__builtin_inf();

template <class T, bool kFull>
RK_INLINE Vec<T> load_logits(Lanes<T, kFull> lanes, const T* logits) {
  return lanes.fill(lanes.load_unchecked(logits), kBanned<T>);
}

// The sum of e^z over a row, where z = (logit - peak) / temperature and the peak is the largest
// logit so far. NaN or +inf makes the sum NaN.
template <class T>
struct RunningSoftmax {
  const double coldness;
  T peak = sizeof(T) == 4 ? -__FLT_MAX__ : -__DBL_MAX__;
  double sum = 0;

  struct Shift {
    double logit;   // the old peak less the new one
    double factor;  // what that does to every e^z
  };

  // Moves the peak up to cover a tile, before the tile is added.
  RK_INLINE Shift cover(Tile<T>& tile, const T* logits) {
    const Vec<T> old = splat<Vec<T>>(peak);
    const Vec<T> top =
        tile.largest([&](auto lanes) RK_LAMBDA { return load_logits(lanes, logits); });
    if (__builtin_expect(!any(top > old), true)) return {0, 1};
    const T new_peak =
        fold_lanes(top > old ? top : old, [](auto a, auto b) { return max(a, b); })[0];
    const double logit = __builtin_fmax(double{peak} - new_peak, -__DBL_MAX__);
    const double factor = __builtin_exp(logit * coldness);
    peak = new_peak;
    sum *= factor;
    return {factor > 0 ? logit : 0, factor};
  }

  RK_INLINE Normaliser finish(int* fault) const {
    if (!(sum > 0)) raise_fault(fault);
    return {peak, __builtin_log(sum)};
  }
};

template <class T, bool kFull>
RK_INLINE Vec<T> log_softmax(Lanes<T, kFull> lanes, const T* logits, Normaliser normaliser,
                             double coldness) {
  return (load_logits(lanes, logits) - T(normaliser.peak)) * T(coldness) - T(normaliser.log_sum);
}

template <class T>
void log_probs_and_entropy(const Positions& positions, Logits in, const Index* tokens,
                           EntropyRow* results) {
  const double coldness = 1 / positions.temperature;
  for_each_position<T>(positions, [&](Index position, auto tiles) RK_LAMBDA {
    const Column row = row_of(in, position);
    RunningSoftmax<T> softmax{coldness};
    double weighted = 0;  // the sum of z * e^z
    tiles([&](Tile<T>& tile) RK_LAMBDA {
      const T* logits = tile.read(row);
      const auto shift = softmax.cover(tile, logits);
      weighted = weighted * shift.factor + shift.logit * coldness * softmax.sum;
      const T peak = softmax.peak, cold = T(coldness);
      Vec<T> sum{}, tile_weighted{};
      tile.each([&](auto lanes) RK_LAMBDA {
        const Exp<Vec<T>> e((load_logits(lanes, logits) - peak) * cold);
        sum += e.value();
        tile_weighted += e.value() * e.floored();
      });
      softmax.sum += total(sum);
      weighted += total(tile_weighted);
    });
    const Normaliser normaliser = softmax.finish(positions.fault);
    double chosen;
    decode(row.dtype, row.data + tokens[position] * row.item_size, 1, &chosen);
    results[position] = {normaliser, (chosen - normaliser.peak) * coldness - normaliser.log_sum,
                         normaliser.log_sum - weighted / softmax.sum};
  });
}

// d log_prob / d logit[j] = (1{j = token} - p[j]) / temperature
// d entropy / d logit[j] = -p[j] * (log p[j] + entropy) / temperature
template <class T>
void log_probs_and_entropy_backward(const Positions& positions, Logits in, const Index* tokens,
                                    const EntropyRow* results, const double* log_prob_upstream,
                                    const double* entropy_upstream, Output out) {
  const double coldness = 1 / positions.temperature;
  for_each_position<T>(positions, [&](Index position, auto tiles) RK_LAMBDA {
    const EntropyRow result = results[position];
    const double from_log_prob = log_prob_upstream[position] * coldness;
    const double from_entropy = entropy_upstream[position] * coldness;
    const T slope = T(-from_entropy), offset = T(-from_log_prob - from_entropy * result.entropy);
    Index token = tokens[position];
    tiles([&](Tile<T>& tile) RK_LAMBDA {
      const T* logits = tile.read(row_of(in, position));
      T* grad = tile.write(out);
      tile.each([&](auto lanes) RK_LAMBDA {
        const Exp<Vec<T>> p(log_softmax(lanes, logits, result.normaliser, coldness));
        lanes.store(grad, p.value() * (p.floored() * slope + offset));
      });
      if (0 <= token && token < tile.size) grad[token] += T(from_log_prob);
      token -= tile.size;
    });
  });
}

template <class T>
void exact_kl(const Positions& positions, Logits in, Logits ref_in, KlRow* results) {
  using V = Vec<T>;
  const double coldness = 1 / positions.temperature;
  for_each_position<T>(positions, [&](Index position, auto tiles) RK_LAMBDA {
    RunningSoftmax<T> policy{coldness}, reference{coldness};
    double weighted = 0;  // the sum of e^z * (z - reference's z) * temperature
    Mask<V> unreachable{};
    tiles([&](Tile<T>& tile) RK_LAMBDA {
      const T *logits = tile.read(row_of(in, position)), *ref = tile.read(row_of(ref_in, position));
      const double old_ref_peak = reference.peak;
      const auto shift = policy.cover(tile, logits);
      reference.cover(tile, ref);
      weighted = policy.sum > 0 ? weighted * shift.factor +
                                      (shift.logit + (reference.peak - old_ref_peak)) * policy.sum
                                : 0;
      const T peak = policy.peak, ref_peak = reference.peak, cold = T(coldness);
      V sum{}, ref_sum{}, tile_weighted{};
      tile.each([&](auto lanes) RK_LAMBDA {
        const V a = load_logits(lanes, logits), b = load_logits(lanes, ref);
        const V e = exp((a - peak) * cold);
        sum += e;
        ref_sum += exp((b - ref_peak) * cold);
        tile_weighted += where(e > 0, e * ((a - peak) - (b - ref_peak)));
        unreachable |= (b == kBanned<T>)&(a != kBanned<T>);
      });
      policy.sum += total(sum);
      reference.sum += total(ref_sum);
      weighted += total(tile_weighted);
    });
    const Normaliser p = policy.finish(positions.fault), q = reference.finish(positions.fault);
    const double kl = weighted * coldness / policy.sum + (q.log_sum - p.log_sum);
    results[position] = {p, q, any(unreachable) ? __builtin_inf() : kl < 0 ? 0 : kl};
  });
}

// d kl / d logit[j] = p[j] * (log p[j] - log q[j] - kl) / temperature
// d kl / d ref_logit[j] = (q[j] - p[j]) / temperature
template <class T>
void exact_kl_backward(const Positions& positions, Logits in, Logits ref_in, const KlRow* results,
                       const double* upstream, Output out, Output ref_out) {
  using V = Vec<T>;
  const double coldness = 1 / positions.temperature;
  for_each_position<T>(positions, [&](Index position, auto tiles) RK_LAMBDA {
    const KlRow result = results[position];
    const V scale = splat<V>(upstream[position] * coldness);
    tiles([&](Tile<T>& tile) RK_LAMBDA {
      const T *logits = tile.read(row_of(in, position)), *ref = tile.read(row_of(ref_in, position));
      T* grad = out.data ? tile.write(out) : nullptr;
      T* ref_grad = ref_out.data ? tile.write(ref_out) : nullptr;
      tile.each([&](auto lanes) RK_LAMBDA {
        const V log_p = log_softmax(lanes, logits, result.policy, coldness), p = exp(log_p);
        const V log_q = log_softmax(lanes, ref, result.reference, coldness);
        if (grad) {
          const V slope = where((p > 0) & (scale != 0), p * (log_p - log_q - T(result.kl)));
          lanes.store(grad, scale * slope);
        }
        if (ref_grad) lanes.store(ref_grad, scale * (exp(log_q) - p));
      });
    });
  });
}

}  // namespace
}  // namespace rk
