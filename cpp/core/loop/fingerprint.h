// Shows whether logits that autograd cannot watch have changed between the forward and backward
// passes. They are too large to copy. Each pass hashes a row as it finishes it, from the cache.
#pragma once

#include "core/runtime/arguments.h"
#include "core/tiles/tile.h"

namespace rk {
namespace {

// One to one, so that a change to a single word always changes the fingerprint.
template <class Word>
RK_INLINE Word stir(Word x) {
  x ^= x >> 29;
  return x + (x << 7);
}

// Of a row's bytes; 0 if `logits` is absent.
RK_NOINLINE inline std::uint64_t fingerprint(const Rows& rows, const Column& logits, Index row) {
  if (!logits.data) return 0;
  constexpr int kChains = 4;  // hides the latency of stir()
  constexpr Index kBlock = kChains * sizeof(U64);
  U64 chains[kChains] = {};
  const auto add_block = [&](const char* block) RK_LAMBDA {
    for (int chain = 0; chain < kChains; ++chain) {
      U64 words;
      __builtin_memcpy(&words, block + chain * sizeof words, sizeof words);
      chains[chain] = stir(chains[chain] + words);
    }
  };
  const Run run = logits.at(row, 0);
  const Index size = rows.width * run.item_size, whole = size - size % kBlock;
  for (Index at = 0; at < whole; at += kBlock) add_block(run.data + at);
  char rest[kBlock] = {};
  __builtin_memcpy(rest, run.data + whole, size - whole);
  add_block(rest);

  std::uint64_t hash = 0;
  for (const U64 chain : chains) {
    for (int lane = 0; lane < kLanes<double>; ++lane) hash = stir(hash + chain[lane]);
  }
  return hash;
}

// An operand like per_row(saved), which also reports a row of `logits` that no longer has the
// state's `fingerprint`.
template <class State>
struct Verified {
  const Rows* rows;
  Column logits;
  Saved<State> saved;

  template <class T>
  RK_INLINE auto open(Tile<T, false> tile, Buffer<T>&) const {
    const State state = saved[tile.row];
    const bool ends_row = tile.window.start + tile.size() == rows->width;
    if (ends_row && fingerprint(*rows, logits, tile.row) != state.fingerprint) {
      rows->report(kChanged);
    }
    return [state](auto) RK_LAMBDA { return state; };
  }
};

}  // namespace
}  // namespace rk
