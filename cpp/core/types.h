// What the bindings hand to the kernels. Plain data only: an inline function here would be compiled
// for every instruction set, and the linker could give the AVX2 copy to baseline code.
#pragma once

#include <cstdint>

namespace rk {

using Index = std::int64_t;

enum class Dtype : std::uint8_t {
  kFloat64,
  kFloat32,
  kBfloat16,
  kFloat16,
  kInt8,
  kUint8,  // also bool
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
};

// An input. Position p of row r is at data + r * row_stride + p * item_size, where packed data has
// a row stride of 0 and counts positions from the start of the batch.
struct Column {
  const char* data;  // null if the argument is absent
  Index row_stride;  // in bytes
  int item_size;
  Dtype dtype;
  bool per_response;  // one float64 a row; its item size is 0
};

// A result, addressed like a Column. With a mask it starts as zeros: kernels write valid tokens
// only.
struct Output {
  char* data;  // null if the result is not wanted
  Index row_stride;
  int item_size;
  Dtype dtype;
};

// The shape of a batch, which all of a call's columns share.
struct Rows {
  Index count;
  const Index* offsets;  // count + 1 of them if packed, null if padded
  Index width;           // of every row, if padded
  Column mask;
  int* fault;  // set when a kernel meets a value that it must refuse; the bindings find the place
};

// Rows of logits, each contiguous, anywhere in memory.
struct Logits {
  const char* data;
  const Index* row_offsets;  // in bytes
  int item_size;
  Dtype dtype;
};

struct Positions {
  Index count;
  Index vocabulary;
  const std::uint8_t* valid;
  double temperature;
  int* fault;
};

}  // namespace rk
