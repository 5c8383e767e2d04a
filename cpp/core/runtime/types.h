// The memory that the bindings hand to the kernels.
//
// This header is shared by every instruction set, so a function in it must be RK_INLINE: otherwise
// the linker could give the AVX2 copy to baseline code.
#pragma once

#include <cstdint>

#define RK_NOINLINE __attribute__((noinline))
#if defined(RK_SANITIZE)
// With every loop inlined and then instrumented, the build would take many minutes.
#define RK_INLINE inline
#define RK_LAMBDA
#define RK_FLATTEN
#define RK_VECTOR_LOOP RK_NOINLINE
#else
#define RK_INLINE inline __attribute__((always_inline))
#define RK_LAMBDA __attribute__((always_inline))
// Inlines all that a function calls, so that formulas need no attributes of their own.
#define RK_FLATTEN __attribute__((flatten))
#define RK_VECTOR_LOOP RK_INLINE
#endif

namespace rk {

using Index = std::int64_t;

constexpr int kWordBits = 64;  // of a mask that is stored as bits

// Code relies on this order: floats first, then integers by size, signed before unsigned.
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

// Tokens that lie side by side.
struct Run {
  const char* data;
  int item_size;
  Dtype dtype;

  RK_INLINE Run from(Index token) const {
    const auto address = reinterpret_cast<std::intptr_t>(data) + token * item_size;
    return {reinterpret_cast<const char*>(address), item_size, dtype};
  }
};

// An input. Positions count from the row's start if the batch is padded, and from the batch's if it
// is ragged. Packed data has a row stride of 0.
struct Column {
  const char* data;  // null if the argument is absent
  Index row_stride;  // in bytes
  const Run* rows;   // position 0 of each row, if they lie apart and not evenly spaced; else null
  int item_size;
  Dtype dtype;
  bool per_response;  // one float64 per row; its item size is 0

  RK_INLINE Run at(Index row, Index position) const {
    return (rows ? rows[row] : Run{data + row * row_stride, item_size, dtype}).from(position);
  }

  // A response's value, if the column is per response.
  RK_INLINE double operator[](Index row) const {
    return *reinterpret_cast<const double*>(data + row * row_stride);
  }
};

// A result, addressed like a Column. Loops write every position, masked ones as 0, unless those
// are zeroed already.
struct Output {
  char* data;  // null if the result is not wanted
  Index row_stride;
  int item_size;
  Dtype dtype;
  bool is_zeroed = false;

  RK_INLINE char* at(Index row, Index position) const {
    return data + row * row_stride + position * item_size;
  }

  RK_INLINE void clear(Index row, Index start, Index count) const {
    __builtin_memset(at(row, start), 0, count * item_size);
  }

  // Writes one entry of a float32 or float64 result that is not per token.
  RK_INLINE void set(Index row, double value) const {
    if (dtype == Dtype::kFloat32) {
      reinterpret_cast<float*>(data)[row] = static_cast<float>(value);
    } else {
      reinterpret_cast<double*>(data)[row] = value;
    }
  }
};

RK_INLINE Output float64_output(double* numbers) {
  return {reinterpret_cast<char*>(numbers), 0, sizeof(double), Dtype::kFloat64};
}

// What a loop can report. It only sets a bit; the bindings then find the cause and the place.
enum Fault : int {
  kBadInput = 1,  // perhaps NaN or infinity at a valid token, or a mask entry not 0 or 1
  kOverflow = 2,  // a sum that float32 may have spoiled; such a call is run again in float64
};

// The shape of a batch, which all of a call's columns share. For logits, a row is one position's
// vocabulary and the mask is per row.
struct Rows {
  Index count;
  const Index* offsets;  // count + 1 of them if ragged, null if padded
  Index width;           // of every row, if padded
  Column mask;
  bool is_packed;   // whether it is ragged, and each input's rows lie end to end
  bool from_lists;  // whether every per-token input was a list of rows
  int* faults;

  // The row's first position in the batch. start(count) is the number of positions.
  RK_INLINE Index start(Index row) const { return offsets ? offsets[row] : row * width; }
  RK_INLINE Index length(Index row) const { return start(row + 1) - start(row); }
  // The same as a Column counts it.
  RK_INLINE Index origin(Index row) const { return offsets ? offsets[row] : 0; }
  // Whether a mask that is per row, if there is one, keeps this row.
  RK_INLINE bool counts(Index row) const { return !mask.data || mask[row] != 0; }
  RK_INLINE void report(Fault fault) const { __atomic_fetch_or(faults, fault, __ATOMIC_RELAXED); }
};

}  // namespace rk
