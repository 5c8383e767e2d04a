// The moments of per-token or per-response data, and whitening by them.
#pragma once

#include "core/loop/loop.h"
#include "core/targets/moments.h"

namespace rk {

using Entries = Input<kPerToken | kAsOneRow>;

namespace {

template <class T>
void moments(const Rows& rows, Entries x, Moments& result) {
  map_tokens<T>(rows, batch_moments(result), [](auto x) { return x; }, wide(x));
}

template <class T>
void whiten(const Rows& rows, Entries x, double mean, double scale, TokenOutput whitened) {
  map_tokens<T>(rows, whitened, [=](auto x) { return (x - mean) * scale; }, wide(x));
}

}  // namespace
}  // namespace rk
