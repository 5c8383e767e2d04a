// The kernels only flag a fault. This finds the first one, at leisure.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "bindings/call.h"

namespace rk {

void Call::find_fault() const {
  constexpr Index kStep = 1024;
  std::vector<double> mask(kStep, 1), values(kStep);
  for (Index row = 0; row < rows_.count; ++row) {
    const Index origin = rows_.offsets ? rows_.offsets[row] : 0;
    const Index length = rows_.offsets ? rows_.offsets[row + 1] - origin : rows_.width;
    for (Index start = 0; start < length; start += kStep) {
      const Index count = std::min(kStep, length - start);
      const auto fetch = [&](const Column& column, std::vector<double>& to) {
        const char* from =
            column.data + row * column.row_stride + (origin + start) * column.item_size;
        table().decode(column.dtype, from, count, to.data());
      };
      const auto place = [&](Index at) {
        return single_row_ ? text(" at response ", start + at)
                           : text(" at response ", row, ", token ", start + at);
      };
      if (rows_.mask.data) fetch(rows_.mask, mask);
      for (Index at = 0; at < count; ++at) check_mask_entry(mask[at], [&] { return place(at); });
      for (const Argument& argument : arguments_) {
        if (argument.role != Role::kTokens) continue;
        fetch(argument.column, values);
        for (Index at = 0; at < count; ++at) {
          if (mask[at] == 0 || std::isfinite(values[at])) continue;
          throw py::value_error(
              text(argument.name, " must be finite, got ", non_finite(values[at]), place(at)));
        }
      }
    }
  }
  for (const Argument& argument : arguments_) {
    for (std::size_t row = 0; row < argument.numbers.size(); ++row) {
      if (std::abs(argument.numbers[row]) <= FLT_MAX) continue;
      throw py::value_error(text(argument.name, " is too large for float32 tokens, got ",
                                 argument.numbers[row], " at response ", row));
    }
  }
}

}  // namespace rk
