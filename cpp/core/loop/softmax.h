// Means under the softmax of each row of logits, in one pass over memory.
#pragma once

#include "core/runtime/arguments.h"
#include "core/runtime/parallel.h"
#include "core/simd/exp.h"
#include "core/tiles/tile.h"

namespace rk {

// log softmax(x)[j] = (x[j] - peak) / temperature - log_sum
struct Normaliser {
  double peak, log_sum;
};

namespace {

// One row's sums of e^z, for z = (logit - peak) / temperature, where the peak is the largest logit
// so far; and the sum of e^z * term(z...), with the first input's e^z.
//
// Few tiles raise a peak, so each is summed on the hope that it does not, and summed again if it
// did: then in float64, since the peak's own term of 1 would swallow the small ones after it.
template <class T, class Term, std::size_t... kInput>
class RunningSoftmax {
 public:
  RK_INLINE RunningSoftmax(double temperature, Term term)
      : inverse_temperature_(1 / temperature), term_(term) {}

  // `logits` is the tile of each input.
  template <class... Pointers>
  RK_INLINE void add(Tile<T, false> tile, Pointers... logits) {
    // At the usual temperature, the compiler drops a multiplication.
    TileSums found = kInputs == 1 && inverse_temperature_ == 1
                         ? sum_tile<V>(tile, 1, logits...)
                         : sum_tile<V>(tile, T(inverse_temperature_), logits...);
    if (__builtin_expect((any(found.largest[kInput] > peaks_[kInput]) || ...), false)) {
      raise_peaks(found.largest);
      found = sum_tile<Wide<T>>(tile, T(inverse_temperature_), logits...);
    }
    ((sums_[kInput] += found.sums[kInput]), ...);
    weighted_ += found.weighted;
    infinite_ |= found.infinite;
  }

  // NaN or +inf among the logits makes a sum NaN, and a row of -inf makes it 0.
  RK_INLINE bool is_valid() const { return ((sums_[kInput] > 0) && ...); }

  RK_INLINE Normaliser normaliser(int input) const {
    return {peaks_[input], __builtin_log(sums_[input])};
  }

  RK_INLINE double mean() const { return infinite_ ? kInfinity : weighted_ / sums_[0]; }

 private:
  using V = Vec<T>;
  static constexpr int kInputs = sizeof...(kInput);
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
  RK_INLINE TileSums sum_tile(Tile<T, false> tile, T scale, Pointers... logits) const {
    const V peaks[] = {splat<V>(peaks_[kInput])...};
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
  RK_INLINE void raise_peaks(const V* largest) {
    double shifts[kInputs];
    for (int input = 0; input < kInputs; ++input) {
      const V above = largest[input] > peaks_[input] ? largest[input] : splat<V>(peaks_[input]);
      const T peak = fold_lanes(above, [](V a, V b) { return max(a, b); })[0];
      shifts[input] = double{peaks_[input]} - peak;
      peaks_[input] = peak;
      const double factor = __builtin_exp(shifts[input] * inverse_temperature_);
      sums_[input] *= factor;
      if (input == 0) weighted_ *= factor;
    }
    weighted_ =
        sums_[0] > 0 ? weighted_ + term_(shifts[kInput]...) * inverse_temperature_ * sums_[0] : 0;
  }

  const double inverse_temperature_;
  const Term term_;
  T peaks_[kInputs] = {(void(kInput), kLowest)...};
  double sums_[kInputs] = {}, weighted_ = 0;
  bool infinite_ = false;
};

template <class T, class Finish, class Term, std::size_t... kInput, class... Inputs>
void softmax_means(std::index_sequence<kInput...>, const Rows& rows, double temperature,
                   Finish finish, Term term, Inputs... logits) {
  parallel_for(rows.count, rows.start(rows.count), [&](Index begin, Index end) RK_FLATTEN {
    Buffer<T> buffers[sizeof...(kInput)];
    ValidBits valid_bits;
    Tiler<T> tiler(rows, valid_bits);
    for (Index row = begin; row < end; ++row) {
      if (rows.mask.data && rows.mask[row] == 0) continue;
      RunningSoftmax<T, Term, kInput...> softmax(temperature, term);
      tiler.template walk<false>(row, 0, rows.width, [&](auto tile) RK_LAMBDA {
        softmax.add(tile, tile.read(logits, buffers[kInput])...);
      });
      if (!softmax.is_valid()) rows.report(kBadInput);
      finish(row, softmax.mean(), softmax.normaliser(kInput)...);
    }
  });
}

// Calls finish(row, mean, normalisers...) for each valid row, on any thread. The mean is that of
// term(z...) under the first input's softmax, where z = (logit - peak) / temperature for each
// input.
//
// The term must be linear. A token that the first input bans adds nothing. If any other token's
// term is +inf, so is the mean, even where its probability rounds to 0.
template <class T, class Finish, class Term, class... Inputs>
void softmax_means(const Rows& rows, double temperature, Finish finish, Term term,
                   Inputs... logits) {
  softmax_means<T>(std::index_sequence_for<Inputs...>{}, rows, temperature, finish, term,
                   logits...);
}

// One logit of each row.
RK_INLINE double logit_of(Logits logits, Index row, TokenIds tokens) {
  double logit;
  decode(logits.at(row, static_cast<Index>(tokens[row])), 1, &logit);
  return logit;
}

}  // namespace
}  // namespace rk
