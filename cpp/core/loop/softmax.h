// Sums under the softmax of each row of logits, in one pass over memory.
#pragma once

#include "core/loop/fold.h"
#include "core/simd/exp.h"

namespace rk {

// log softmax(x)[j] = (x[j] - peak) / temperature - log_sum
struct Normaliser {
  double peak, log_sum;
};

// Of the logits so far, with z = (logit - peak) / temperature for each input. NaN or +inf among
// them makes a sum NaN, and nothing but -inf leaves it 0.
template <int kInputs>
struct SoftmaxSums {
  double peaks[kInputs];  // the largest logit; any finite number while the sum is 0
  double sums[kInputs];   // of e^z
  double weighted;        // the sum of e^z * term(z...), with the first input's e^z
  double infinite;        // 1 once a term is +inf
};

namespace {

// Logit is T or Vec<T>.
template <class T, class Logit>
Logit log_softmax(Logit logit, Normaliser normaliser, double temperature) {
  return (logit - T(normaliser.peak)) * T(1 / temperature) - T(normaliser.log_sum);
}

// Adds a tile to SoftmaxSums.
//
// Few tiles raise a peak, so each is summed on the hope that it does not, and summed again if it
// did: then in float64, since the peak's own term of 1 would swallow the small ones after it.
template <class T, class Term, std::size_t... kInput>
class AddToSoftmax {
  static constexpr int kInputs = sizeof...(kInput);
  using Sums = SoftmaxSums<kInputs>;

 public:
  RK_INLINE AddToSoftmax(double temperature, Term term)
      : inverse_temperature_(1 / temperature), term_(term) {}

  template <class... Pointers>
  RK_INLINE void operator()(Sums& all, Tile<T, false> tile, Pointers... logits) const {
    ((all.peaks[kInput] = all.sums[kInput] == 0 ? kLowest : all.peaks[kInput]), ...);
    // At the usual temperature, the compiler drops a multiplication.
    TileSums found = kInputs == 1 && inverse_temperature_ == 1
                         ? sum_tile<V>(all, tile, 1, logits...)
                         : sum_tile<V>(all, tile, T(inverse_temperature_), logits...);
    if (__builtin_expect((any(found.largest[kInput] > T(all.peaks[kInput])) || ...), false)) {
      raise_peaks(all, found.largest);
      found = sum_tile<Wide<T>>(all, tile, T(inverse_temperature_), logits...);
    }
    ((all.sums[kInput] += found.sums[kInput]), ...);
    all.weighted += found.weighted;
    if (found.infinite) all.infinite = 1;
  }

 private:
  using V = Vec<T>;
  static constexpr T kInfinity = __builtin_inf();
  static constexpr T kLowest = sizeof(T) == 4 ? -__FLT_MAX__ : -__DBL_MAX__;

  struct TileSums {
    V largest[kInputs];
    double sums[kInputs], weighted;
    bool infinite;
  };

  template <class Sum>
  static RK_INLINE void accumulate(Sum& sum, V x) {
    if constexpr (std::is_same_v<Sum, V>) {
      sum += x;
    } else {
      sum += widen(x);
    }
  }

  // Sum is Vec<T> or Wide<T>.
  template <class Sum, class... Pointers>
  RK_INLINE TileSums sum_tile(const Sums& all, Tile<T, false> tile, T scale,
                              Pointers... logits) const {
    const V peaks[] = {splat<V>(all.peaks[kInput])...};
    V largest[] = {peaks[kInput]...}, largest_term{};
    Sum sums[kInputs] = {}, weighted{};
    tile.each([&](auto lanes) RK_LAMBDA RK_FLATTEN {
      const V x[] = {lanes.tokens_or(lanes.load(logits + lanes.at), -kInfinity)...};
      const Exp<V> e[] = {Exp<V>((x[kInput] - peaks[kInput]) * scale)...};
      ((largest[kInput] = max(largest[kInput], x[kInput])), ...);
      (accumulate(sums[kInput], e[kInput].value()), ...);
      if constexpr (kInputs == 1) {
        accumulate(weighted, e[0].value() * term_(e[0].floored()));
      } else {
        // Scaled afterwards, so that the terms of equal rows cancel exactly.
        const V term = term_((x[kInput] - peaks[kInput])...);
        accumulate(weighted, where(e[0].value() > 0, e[0].value() * term));
        largest_term = max(term, largest_term);
      }
    });
    return {{largest[kInput]...},
            {total(sums[kInput])...},
            total(weighted) * (kInputs == 1 ? 1 : inverse_temperature_),
            any(largest_term == kInfinity)};
  }

  // Every z moves by its input's shift, and the term is linear, so it moves by term(shifts...).
  RK_INLINE void raise_peaks(Sums& all, const V* largest) const {
    double shifts[kInputs];
    for (int input = 0; input < kInputs; ++input) {
      const V before = splat<V>(all.peaks[input]);
      const V above = largest[input] > before ? largest[input] : before;
      const T peak = fold_lanes(above, [](V a, V b) { return max(a, b); })[0];
      shifts[input] = all.peaks[input] - peak;
      all.peaks[input] = peak;
      const double factor = __builtin_exp(shifts[input] * inverse_temperature_);
      all.sums[input] *= factor;
      if (input == 0) all.weighted *= factor;
    }
    const double moved = term_(shifts[kInput]...) * inverse_temperature_ * all.sums[0];
    all.weighted = all.sums[0] > 0 ? all.weighted + moved : 0;
  }

  const double inverse_temperature_;
  const Term term_;
};

template <class T, class Term, std::size_t... kInput>
auto add_to_softmax(std::index_sequence<kInput...>, double temperature, Term term) {
  return AddToSoftmax<T, Term, kInput...>(temperature, term);
}

// Adds the inputs' logits to `sums`, which start as zeros.
//
// The term must be linear. A token that the first input bans adds nothing. If any other token's
// term is +inf, `infinite` is set, even where its probability rounds to 0.
template <class T, class Term, class... Inputs>
void fold_softmax(const Rows& rows, PerPosition<SoftmaxSums<sizeof...(Inputs)>> sums,
                  double temperature, Term term, Inputs... logits) {
  const auto add = add_to_softmax<T>(std::index_sequence_for<Inputs...>{}, temperature, term);
  fold_logits<T>(rows, sums, add, logits...);
}

}  // namespace
}  // namespace rk
