// Formulas that would go wrong if the loop left tails, operands or checks to them.
#include <cmath>

#include "batch.h"
#include "core/loop/loop.h"
#include "core/operands/scan.h"
#include "core/simd/exp.h"

using namespace rk;

namespace {

// Every formula here is 1 at a token of 0, and so also in the unused lanes of a tail.
void sum_ones(const char* name, Batch batch) {
  const std::vector<float> zeros(batch.offsets.back());
  const auto one = [](auto x) { return exp(x); };
  std::vector<float> sums(batch.offsets.size() - 1);
  sum_tokens<float>(batch.rows(), ResponseOutput{output(sums)}, one, tokens(zeros));
  print(name, sums);
}

void scan_ones() {
  Batch batch{{0, 3}};
  const std::vector<float> zeros(3);
  std::vector<float> later(3);
  const auto formula = [](Wide<float> x, auto next) { return next(x + 1); };
  map_tokens<float>(batch.rows(), TokenOutput{output(later)}, formula, wide(tokens(zeros)),
                    backward_scan([](Index) { return Recurrence{1, 0}; }));
  print("scan", later);
}

// In float64, every float32 operand and the output go through a buffer.
template <std::size_t... kOperand>
void add_operands(std::index_sequence<kOperand...>, float last) {
  Batch batch{{0, 3}};
  std::vector<float> inputs[] = {std::vector<float>(3, 1 << kOperand)...}, sums(3);
  inputs[sizeof...(kOperand) - 1][2] = last;
  map_tokens<double>(
      batch.rows(), TokenOutput{output(sums)}, [](auto... x) { return (x + ...); },
      tokens(inputs[kOperand])...);
  print(std::isfinite(last) ? "operands" : "operands_fault",
        std::isfinite(last) ? sums : std::vector<float>{static_cast<float>(batch.faults)});
}

// A formula need not use an operand for its NaN to be noticed.
void ignore_nan() {
  Batch batch{{0, 1}};
  const std::vector<float> nan{NAN};
  std::vector<float> out(1);
  map_tokens<float>(batch.rows(), TokenOutput{output(out)}, [](F32) { return F32{}; }, tokens(nan));
  print("ignored_fault", {static_cast<float>(batch.faults)});
}

}  // namespace

int main() {
  sum_ones("short_rows", {{0, 3}});
  sum_ones("long_rows", {{0, 3, 3, 518, 20521}});
  scan_ones();
  add_operands(std::make_index_sequence<12>{}, 0);
  add_operands(std::make_index_sequence<12>{}, INFINITY);
  ignore_nan();
}
