// KL to the reference, per token and per response, and its gradient.
#pragma once

#include "core/short_rows.h"
#include "kernels/estimators.h"

namespace rk {
namespace {

template <class T>
void token_kl(const Rows& rows, KlTerm term, Output out) {
  map_tiles<T>(rows, [&](Tile<T>& tile) RK_LAMBDA {
    const T *log_probs = tile.read(term.log_probs), *ref = tile.read(term.ref_log_probs);
    T* kl = tile.write(out);
    with_estimator(term.estimator, [&](auto estimate) RK_LAMBDA {
      tile.each([&](auto lanes) RK_LAMBDA {
        lanes.store(kl, estimate(lanes.difference(log_probs, ref)).value);
      });
    });
  });
}

template <class T>
void sequence_kl(const Rows& rows, KlTerm term, Output kl) {
  const auto rule = [&](auto& tile) RK_LAMBDA {
    const T *log_probs = tile.read(term.log_probs), *ref = tile.read(term.ref_log_probs);
    return with_estimator(term.estimator, [&](auto estimate) RK_LAMBDA {
      return tile.sum([&](auto lanes)
                          RK_LAMBDA { return kl_summand(estimate, lanes, log_probs, ref); });
    });
  };
  sum_terms<T>(rows, rule, [kl](Index row, double sum) { put(kl, row, sum); });
}

template <class T>
void kl_backward(const Rows& rows, KlTerm term, Column upstream_in, Output out, Output ref_out) {
  map_tiles<T>(rows, [&](Tile<T>& tile) RK_LAMBDA {
    const T *log_probs = tile.read(term.log_probs), *ref = tile.read(term.ref_log_probs);
    const T* upstream = tile.read(upstream_in);
    T* grad = out.data ? tile.write(out) : nullptr;
    T* ref_grad = ref_out.data ? tile.write(ref_out) : nullptr;
    with_estimator(term.estimator, [&](auto estimate) RK_LAMBDA {
      tile.each([&](auto lanes) RK_LAMBDA {
        // An overflowed upstream gradient must reach the loss scaler, not raise.
        const auto slope =
            estimate(lanes.difference(log_probs, ref)).slope * lanes.load_unchecked(upstream);
        if (grad) lanes.store(grad, slope);
        if (ref_grad) lanes.store(ref_grad, -slope);
      });
    });
  });
}

}  // namespace
}  // namespace rk
