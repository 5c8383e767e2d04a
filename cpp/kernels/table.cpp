// Compiled once per instruction set; RK_TABLE names the one symbol that each build exports.
#include "kernels/table.h"

namespace rk {

#define RK_FLOAT32(name, ...) name<float>,
#define RK_FLOAT64(name, ...) name<double>,
const Table RK_TABLE = {{RK_KERNELS(RK_FLOAT32)},
                        {RK_KERNELS(RK_FLOAT64)},
                        decode<float>,
                        decode<double>,
                        mask_bits,
                        stream};

}  // namespace rk
