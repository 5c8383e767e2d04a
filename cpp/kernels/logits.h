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

template <int kCount>
struct Sums {
  double of[kCount];
};

// Adds x to a float32 or a float64 accumulator.
template <class Sum, class V>
RK_INLINE void accumulate(Sum& sum, V x) {
  if constexpr (std::is_same_v<Sum, V>) {
    sum += x;
  } else {
    sum += widen(x);
  }
}

// The sum of e^z over a row, where z = (logit - peak) / temperature and the peak is the largest
// logit so far. NaN or +inf makes the sum NaN.
//
// Few tiles raise the peak, so each is summed on the hope that it does not, and summed again if it
// did: then in float64, since the peak's own term of 1 would swallow the small ones after it.
template <class T>
struct RunningSoftmax {
  const double coldness;
  T peak = sizeof(T) == 4 ? -__FLT_MAX__ : -__DBL_MAX__;
  double sum = 0;

  RK_INLINE bool is_below(Vec<T> top) const { return any(top > peak); }

  // Moves the peak up to the largest lane of `top`. Returns the factor that this puts on every e^z.
  RK_INLINE double raise(Vec<T> top) {
    const Vec<T> candidates = top > peak ? top : splat<Vec<T>>(peak);
    const T new_peak = fold_lanes(candidates, [](auto a, auto b) { return max(a, b); })[0];
    const double factor = __builtin_exp((double{peak} - new_peak) * coldness);
    peak = new_peak;
    sum *= factor;
    return factor;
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
      Vec<T> top = splat<Vec<T>>(softmax.peak);
      const auto add_up = [&](auto sum, T cold) RK_LAMBDA {
        const T peak = softmax.peak;
        Vec<T> tile_weighted{};
        tile.each([&](auto lanes) RK_LAMBDA {
          const Vec<T> logit = load_logits(lanes, logits);
          const Exp<Vec<T>> e((logit - peak) * cold);
          top = max(top, logit);
          accumulate(sum, e.value());
          tile_weighted += e.value() * e.floored();
        });
        return Sums<2>{{total(sum), total(tile_weighted)}};
      };
      // At the usual temperature, the compiler drops a multiplication.
      Sums<2> sums = coldness == 1 ? add_up(Vec<T>{}, 1) : add_up(Vec<T>{}, T(coldness));
      if (__builtin_expect(softmax.is_below(top), false)) {
        const double before = softmax.peak;
        weighted *= softmax.raise(top);
        if (softmax.sum > 0) weighted += (before - softmax.peak) * coldness * softmax.sum;
        sums = add_up(Wide<T>{}, T(coldness));
      }
      softmax.sum += sums.of[0];
      weighted += sums.of[1];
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
      V top = splat<V>(policy.peak), ref_top = splat<V>(reference.peak);
      const auto add_up = [&](auto sum) RK_LAMBDA {
        const T peak = policy.peak, ref_peak = reference.peak, cold = T(coldness);
        auto ref_sum = sum, tile_weighted = sum;
        tile.each([&](auto lanes) RK_LAMBDA {
          const V a = load_logits(lanes, logits), b = load_logits(lanes, ref);
          const V e = exp((a - peak) * cold);
          top = max(top, a);
          ref_top = max(ref_top, b);
          accumulate(sum, e);
          accumulate(ref_sum, exp((b - ref_peak) * cold));
          accumulate(tile_weighted, where(e > 0, e * ((a - peak) - (b - ref_peak))));
          unreachable |= (b == kBanned<T>)&(a != kBanned<T>);
        });
        return Sums<3>{{total(sum), total(ref_sum), total(tile_weighted)}};
      };
      Sums<3> sums = add_up(V{});
      if (__builtin_expect(policy.is_below(top) || reference.is_below(ref_top), false)) {
        const double before = policy.peak, ref_before = reference.peak;
        weighted *= policy.raise(top);
        reference.raise(ref_top);
        const double shift = (before - policy.peak) - (ref_before - reference.peak);
        weighted = policy.sum > 0 ? weighted + shift * policy.sum : 0;
        sums = add_up(Wide<T>{});
      }
      policy.sum += sums.of[0];
      reference.sum += sums.of[1];
      weighted += sums.of[2];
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
