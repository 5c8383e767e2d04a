// From a head's matrix product to its logits, and back. A `softcap` of 0 is none.
#pragma once

#include "core/loop/loop.h"
#include "core/simd/exp.h"

namespace rk {
namespace {

template <class V>
V tanh(V x) {
  const V below_one = Exp<V>(abs(x) * -2).minus_one();
  const V size = -below_one / (below_one + 2);
  return x < 0 ? -size : size;
}

// An infinite product, or a bias of +inf, becomes NaN, since the cap would hide it.
template <class T>
void head_logits(const Rows& rows, Logits products, Logits bias, double scale, double softcap,
                 TokenOutput logits) {
  using V = Vec<T>;
  const double factor = softcap == 0 ? scale : scale / softcap;
  const auto formula = [=](V product, V offset) {
    const V scaled = (product + offset) * T(factor);
    return softcap == 0 ? scaled : tanh(scaled) * T(softcap) + (product + max(V{}, offset)) * T(0);
  };
  map_tokens<T>(rows, logits, formula, products, bias);
}

// The gradient of the product, which is also that of the bias.
template <class T>
void head_logits_backward(const Rows& rows, Logits upstream, Logits logits, double scale,
                          double softcap, TokenOutput grad) {
  using V = Vec<T>;
  const auto formula = [=](V from_logit, V logit) {
    const V level = softcap == 0 ? V{} : logit / T(softcap);
    return from_logit * T(scale) * (1 - level * level);
  };
  map_tokens<T>(rows, grad, formula, upstream, logits);
}

}  // namespace
}  // namespace rk
