// SAPO (Gao et al., 2025): the smooth gate (4 / tau) * sigmoid(tau * (ratio - 1)) in place of a
// clip.
#pragma once

#include "objectives/objective.h"

namespace rk {

struct Sapo {
  static constexpr const char* kName = "SAPO";
  double tau_pos, tau_neg;

  template <class Visit>
  void fields(Visit visit) {
    visit("tau_pos", tau_pos), visit("tau_neg", tau_neg);
  }

  template <class V>
  Surrogate<V> operator()(Token<V> token) const {
    const Mask<V> good = token.advantage > 0;
    const V tau = good ? splat<V>(tau_pos) : splat<V>(tau_neg);
    const V height = good ? splat<V>(4 / tau_pos) : splat<V>(4 / tau_neg);
    const V z = tau * (token.ratio - 1);
    // Through e^-|z|, the sigmoid neither overflows nor loses its tails.
    const V e = exp(-abs(z));
    const V larger = 1 / (1 + e), smaller = e * larger;
    return {height * (z < 0 ? smaller : larger), 4 * larger * smaller * token.ratio_slope,
            Mask<V>{}};
  }
};

}  // namespace rk
