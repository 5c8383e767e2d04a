// The loop that reduces logits. It carries a struct of numbers along each position's row, and
// leaves it where the next call finds it. So a vocabulary may come whole, or a stretch at a time.
#pragma once

#include "core/runtime/arguments.h"
#include "core/runtime/parallel.h"
#include "core/tiles/tile.h"

namespace rk {
namespace {

template <class T, class State, class Add, std::size_t... kInput, class... Inputs>
void fold_logits(std::index_sequence<kInput...>, const Rows& rows, PerPosition<State> states,
                 Add add, Inputs... logits) {
  parallel_for(rows.count, rows.start(rows.count), [&](Index begin, Index end) RK_FLATTEN {
    Buffer<T> buffers[sizeof...(kInput)];
    ValidBits valid_bits;
    Tiler<T> tiler(rows, valid_bits);
    for (Index row = begin; row < end; ++row) {
      if (!rows.counts(row)) continue;
      State state = states[row];
      tiler.template walk<false>(row, 0, rows.width, [&](auto tile) RK_LAMBDA {
        add(state, tile, tile.read(logits, buffers[kInput])...);
      });
      states[row] = state;
    }
  });
}

// Calls add(state, tile, a pointer to each input's tile...) along each valid row, on any thread.
template <class T, class State, class Add, class... Inputs>
void fold_logits(const Rows& rows, PerPosition<State> states, Add add, Inputs... logits) {
  fold_logits<T>(std::index_sequence_for<Inputs...>{}, rows, states, add, logits...);
}

}  // namespace
}  // namespace rk
