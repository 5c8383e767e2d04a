// The types of a kernel's parameters. Each says what the parameter may be, so the signature alone
// tells the bindings how to read, check and allocate it, and the loop how to load it.
#pragma once

#include "core/runtime/types.h"

namespace rk {

// What an input may be. Unless a rule says otherwise, its values must be finite.
enum Rule : unsigned {
  kPerToken = 1 << 0,
  kPerResponse = 1 << 1,
  kOneNumber = 1 << 2,    // one number may stand for every response's
  kOptional = 1 << 3,     // None is allowed; see or_else()
  kAsOneRow = 1 << 4,     // per-response data is read as a single row of tokens
  kVocabulary = 1 << 5,   // [..., V] logits: each position is a row. Values are not checked
  kAnyValue = 1 << 6,     // NaN and infinity flow through
  kMissing = 1 << 7,      // NaN is allowed
  kNonNegative = 1 << 8,  // at least 0
  kFraction = 1 << 9,     // from 0 to 1
  kOnTokens = 1 << 10,    // acts on valid tokens only, so an empty response's may be anything
  kWhole = 1 << 11,       // ids or counts; see is_whole()
};

// Whether a number that was stored as `dtype` is an integer, and no other was rounded to it.
RK_INLINE bool is_whole(double number, Dtype dtype) {
  constexpr double kLimits[] = {0x1p53, 0x1p24, 0x1p8, 0x1p11};
  if (dtype > Dtype::kFloat16) return true;
  return (__builtin_fabs(number) < kLimits[int(dtype)]) & (__builtin_trunc(number) == number);
}

template <unsigned kRules>
struct Input : Column {};

using Tokens = Input<kPerToken>;
using OptionalTokens = Input<kPerToken | kOptional>;
using Responses = Input<kPerResponse>;
using TokensOrResponses = Input<kPerToken | kPerResponse | kOnTokens>;
using OptionalTokensOrResponses = Input<kPerToken | kPerResponse | kOnTokens | kOptional>;
// Gives the call its layout. Its values are not read.
using Like = Input<kPerToken | kAnyValue>;
using Logits = Input<kPerToken | kVocabulary>;
// Gradients from autograd. An overflowed one must reach the loss scaler, not raise.
using ResponseUpstream = Input<kPerResponse | kAnyValue>;
using Upstream = Input<kPerToken | kPerResponse | kAnyValue>;

// Results take their float type from the first per-token input, or from the first input.
struct TokenOutput : Output {};     // in that input's shape
struct ResponseOutput : Output {};  // one number per row
struct ScalarOutput : Output {};
struct ByteOutput : Output {};  // one int8 per token
struct FlagOutput : Output {};  // one bool per token
struct CountOutput {
  Index* counts;  // one per row
};

// In the shape and the storage type of the kernel's input number kInput.
template <int kInput>
struct GradientOf : TokenOutput {};

// A result that the caller switches on or off, by an option of that name.
template <class Result>
struct IfWanted : Result {};

// A struct of 8-byte numbers for each valid position of logits, which a kernel may read and change.
// Python holds them as the rows of an array.
template <class State>
struct PerPosition {
  State* states;
  const Index* slots;  // each row's place among them; null without a mask
  RK_INLINE State& operator[](Index row) const { return states[slots ? slots[row] : row]; }
};

}  // namespace rk
