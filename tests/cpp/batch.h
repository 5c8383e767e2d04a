// Packed float32 data for the programs beside this file, which call the loop without Python.
#pragma once

#include <cstdio>
#include <vector>

#include "core/runtime/arguments.h"

struct Batch {
  std::vector<rk::Index> offsets;
  int faults = 0;

  rk::Rows rows() {
    return {
        static_cast<rk::Index>(offsets.size()) - 1, offsets.data(), 0, {}, true, false, &faults};
  }
};

inline rk::Tokens tokens(const std::vector<float>& values) {
  return {
      {reinterpret_cast<const char*>(values.data()), 0, nullptr, 4, rk::Dtype::kFloat32, false}};
}

inline rk::Output output(std::vector<float>& values) {
  return {reinterpret_cast<char*>(values.data()), 0, 4, rk::Dtype::kFloat32};
}

// One line of "name number number ...".
inline void print(const char* name, const std::vector<float>& values) {
  std::printf("%s", name);
  for (const float value : values) std::printf(" %.9g", value);
  std::printf("\n");
}
