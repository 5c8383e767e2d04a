// One call of a kernel, over tokens or over logits. It reads the inputs, checks that they agree,
// allocates the results, runs the kernel without the GIL, and turns a fault into an exception.
//
// The order is: input() for each, end_inputs(), the outputs, run(), to_python().
#pragma once

#include <optional>

#include "bindings/gil.h"
#include "bindings/named.h"
#include "bindings/operand.h"
#include "kernels/table.h"

namespace rk {

struct Result {
  py::object array;
  Output output;
  enum Form { kArray, kPacked, kScalar } form;
};

class Call {
 public:
  // `data` maps the inputs' names, and perhaps "mask", to their values.
  explicit Call(const py::dict& data) : data_(data) { arguments_.reserve(data_.size()); }

  // `rules` are those of core/runtime/arguments.h.
  Column input(const char* name, unsigned rules);
  // A per-response input, with further rules; empty if it is None.
  const std::vector<double>& numbers(const char* name, unsigned rules);
  // Reads the mask, and checks the inputs against each other and against their rules. A mask that
  // is alone leads the call.
  void end_inputs();

  // In the shape of the leader: the first per-token input, or else the first input.
  Result token_output(Dtype dtype) const;
  Result response_output(Dtype dtype) const;
  Result scalar_output() const;
  Result gradient_output(int input) const;

  // Calls kernel(kernels), with those of the float type that the inputs need.
  template <class Kernel>
  void run(Kernel kernel) {
    data_.check_all_taken();
    for (bool wide = needs_float64_;; wide = true) {
      faults_ = 0;
      {
        const WithoutGil released(rows_.start(rows_.count));
        kernel(wide ? table().float64 : table().float32);
      }
      if (faults_ & kBadInput) find_bad_input();
      // With float32 inputs, a finite result may need larger numbers on the way.
      if (wide || !(faults_ & kOverflow)) return;
    }
  }

  py::object to_python(const Result& result) const;

  // Throws unless per-token data of this layout could have been an input.
  void check_layout_of(const Operand& other) const { check_layout({other, kPerToken, {}, {}}); }
  // Throws at the first of tokens [begin, end) of a row that is not finite.
  void check_finite(const char* name, const Column& column, Index row, Index begin,
                    Index end) const;

  const Operand& leader() const { return leader_ ? *leader_ : arguments_.front(); }
  const Rows& rows() const { return rows_; }
  Dtype result_type() const { return float_type(leader().gives_float64); }

 private:
  struct Argument : Operand {
    unsigned rules;  // with only one of kPerToken, kPerResponse and kOneNumber: what it came as
    Column column;
    std::vector<double> numbers;  // unless per token
  };

  Argument& add(const char* name, py::handle value, unsigned rules);
  Argument& add_tokens(Operand operand, unsigned rules);
  Argument& add_logits(Operand operand);
  Argument& add_numbers(Operand operand, std::vector<double> numbers, unsigned rules);
  Result output(const Shape& shape, Dtype dtype, bool has_padding) const;

  // checks.cpp
  void check_layout(const Argument& argument) const;
  void check_numbers(const Argument& argument) const;
  void check_mask_entry(double entry, Index row, Index token) const;
  void check_value(const char* name, double value, Index row, Index token) const;
  void check_whole(const char* name, double value, Dtype dtype, Index row, Index token) const;
  void check_tokens(Index row) const;
  void find_bad_input() const;
  std::string place(Index row, Index token = -1) const;

  NamedArguments data_;
  std::vector<Argument> arguments_;  // never reallocated: each entry of `data` is added once
  const Argument* leader_ = nullptr;
  Rows rows_{};
  int faults_ = 0;
  bool needs_float64_ = false;
  std::optional<Shape> one_row_;    // the shape of per-response data that is read as one row
  std::optional<Shape> positions_;  // the shape of logits, less the vocabulary
};

}  // namespace rk
