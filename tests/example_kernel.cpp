// Runs the kernel that docs/architecture.md walks through; test_docs.py writes it to snippet.h.
#include <cstdio>

#include "core/row_loop.h"

using namespace rk;

#include "snippet.h"

int main() {
  const float x[] = {1, 2, 3};
  const Index offsets[] = {0, 2, 2, 3};
  float sums[3];
  int fault = 0;
  sequence_energy<float>({3, offsets, 0, {}, &fault},
                         {reinterpret_cast<const char*>(x), 0, 4, Dtype::kFloat32, false},
                         {reinterpret_cast<char*>(sums), 0, 4, Dtype::kFloat32});
  for (const float sum : sums) std::printf("%g\n", sum);
  return fault;
}
