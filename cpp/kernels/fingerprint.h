// Shows whether data that autograd cannot watch has changed between the forward and backward
// passes. Logits and a head's weight are too large to copy.
#pragma once

#include "core/runtime/arguments.h"
#include "core/runtime/parallel.h"
#include "core/simd/simd.h"

namespace rk {
namespace {

// One to one, so that a change to a single word always changes the fingerprint.
template <class Word>
RK_INLINE Word stir(Word x) {
  x ^= x >> 29;
  return x + (x << 7);
}

// Goes on from `hash`, over a row's bytes.
RK_NOINLINE inline std::uint64_t hash_row(std::uint64_t hash, Run run, Index width) {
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
  const Index size = width * run.item_size, whole = size - size % kBlock;
  for (Index at = 0; at < whole; at += kBlock) add_block(run.data + at);
  char rest[kBlock] = {};
  __builtin_memcpy(rest, run.data + whole, size - whole);
  add_block(rest);

  for (const U64 chain : chains) {
    for (int lane = 0; lane < kLanes<double>; ++lane) hash = stir(hash + chain[lane]);
  }
  return hash;
}

template <class T>
void fingerprint(const Rows& rows, Logits values, PerPosition<std::uint64_t> state) {
  parallel_for(rows.count, rows.start(rows.count), [&](Index begin, Index end) {
    for (Index row = begin; row < end; ++row) {
      if (rows.counts(row)) state[row] = hash_row(state[row], values.at(row, 0), rows.width);
    }
  });
}

}  // namespace
}  // namespace rk
