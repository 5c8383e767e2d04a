#include "bindings/call.h"

#include <algorithm>

#include "core/runtime/parallel.h"
#include "core/runtime/pool.h"

namespace rk {
namespace {

constexpr unsigned kKinds = kPerToken | kPerResponse | kOneNumber;

// Makes per-response data one row, which is quicker than many rows of one token.
Operand as_one_row(Operand operand) {
  if (!operand.is_per_response()) {
    throw py::value_error(text(operand.name, " must be per response (1-D or [B, 1]), like the data",
                               ", got ", operand.describe()));
  }
  Array& array = operand.array;
  const Index count = operand.row_count();
  if (array.strides[0] != array.item_size) {  // a column of something wider
    const std::vector<double> numbers = array.to_doubles();
    array = new_array({1, {count}}, Dtype::kFloat64);
    std::copy(numbers.begin(), numbers.end(), reinterpret_cast<double*>(array.data));
  }
  array.shape = {2, {1, count}};
  array.strides[0] = 0;
  return operand;
}

const char* expected_kind(unsigned rules) {
  if (!(rules & kPerToken)) return "per response (1-D or [B, 1])";
  if (rules & kPerResponse) return "per response or per token";
  return "per token (a [B, T] array, a Ragged or a list of rows)";
}

// For logits, whose mask is per row. Their gradient is a step's largest array, and the rows of a
// prompt or of padding should take no memory.
void clear_masked_rows(const Rows& rows, Output& output) {
  const WithoutGil released(rows.start(rows.count));
  parallel_for(rows.count, rows.start(rows.count), [&](Index begin, Index end) {
    for (Index first = begin; first < end; ++first) {
      if (rows.counts(first) || (first > 0 && !rows.counts(first - 1))) continue;
      Index last = first + 1;
      while (last < rows.count && !rows.counts(last)) ++last;
      clear_sparsely(output.at(first, 0), (last - first) * output.row_stride);
    }
  });
  output.is_zeroed = true;
}

[[noreturn]] void wrong_kind(const Operand& operand, unsigned rules) {
  throw py::value_error(
      text(operand.name, " must be ", expected_kind(rules), ", got ", operand.describe()));
}

}  // namespace

Column Call::input(const char* name, unsigned rules) {
  const py::handle value = data_.take(name);
  return value.is_none() && (rules & kOptional) ? Column{} : add(name, value, rules).column;
}

const std::vector<double>& Call::numbers(const char* name, unsigned rules) {
  static const std::vector<double> none;
  return input(name, kPerResponse | rules).data ? arguments_.back().numbers : none;
}

Call::Argument& Call::add(const char* name, py::handle value, unsigned rules) {
  if ((rules & kOneNumber) && PyFloat_Check(value.ptr())) {  // spares a small call an array
    return add_numbers({name, Layout::kDense, {}, nullptr}, {PyFloat_AS_DOUBLE(value.ptr())},
                       (rules & ~kKinds) | kOneNumber);
  }
  Operand operand = read_operand(name, value);
  const auto add_as = [&](Rule kind) -> Argument& {
    std::vector<double> numbers = operand.array.to_doubles();
    return add_numbers(std::move(operand), std::move(numbers), (rules & ~kKinds) | kind);
  };
  if (rules & kVocabulary) return add_logits(std::move(operand));
  const Shape& shape = operand.array.shape;
  if (positions_) {
    if (operand.is_ragged() || shape != *positions_) {
      throw py::value_error(text(name, " must have shape ", positions_->str(), " to match logits ",
                                 leader().array.shape.str(), ", got ", shape.str()));
    }
    return add_as(kPerResponse);
  }
  if ((rules & kOneNumber) && shape.rank == 0) {
    return add_as(kOneNumber);
  }
  if ((rules & kPerResponse) && operand.is_per_response()) {
    return add_as(kPerResponse);
  }
  if (one_row_ || ((rules & kAsOneRow) && operand.is_per_response())) {
    if (!one_row_) one_row_ = shape;
    operand = as_one_row(std::move(operand));
  } else if (!operand.is_ragged() && shape.rank == 1 && shape.sizes[0] == 0) {
    operand.layout = Layout::kRows;  // an empty list is a batch of no rows
    operand.offsets = std::make_shared<std::vector<Index>>(1);
  }
  if (!(rules & kPerToken) || (!operand.is_ragged() && shape.rank != 2)) wrong_kind(operand, rules);
  return add_tokens(std::move(operand), (rules & ~kKinds) | kPerToken);
}

Call::Argument& Call::add_tokens(Operand operand, unsigned rules) {
  Argument& argument = arguments_.emplace_back(Argument{std::move(operand), rules, {}, {}});
  const Array& array = argument.array;
  const Index row_stride = argument.is_ragged() ? 0 : array.strides[0];
  const Run* rows = argument.rows.empty() ? nullptr : argument.rows.data();
  argument.column = {array.data, row_stride, rows, array.item_size, array.dtype, false};
  needs_float64_ |= !(rules & kAnyValue) && array.needs_float64();
  if (!leader_) {
    leader_ = &argument;
    needs_float64_ |= argument.gives_float64;
  }
  return argument;
}

Call::Argument& Call::add_logits(Operand operand) {
  const Shape& shape = operand.array.shape;
  if (operand.is_ragged() || shape.rank == 0 || shape.sizes[shape.rank - 1] == 0) {
    throw py::value_error(
        text(operand.name, " must have shape [..., V] with V >= 1, got ", shape.str()));
  }
  if (!positions_) positions_ = shape.without_last();
  const std::vector<Index> starts = operand.array.offsets(shape.rank - 1);
  operand.rows.reserve(starts.size());
  for (const Index start : starts) operand.rows.push_back(operand.array.run(start));
  return add_tokens(std::move(operand), kPerToken | kVocabulary);
}

Call::Argument& Call::add_numbers(Operand operand, std::vector<double> numbers, unsigned rules) {
  Argument& argument = arguments_.emplace_back(Argument{std::move(operand), rules, {}, {}});
  argument.numbers = std::move(numbers);
  static const double nothing = 0;  // a null pointer would mean "absent"
  const double* data = argument.numbers.empty() ? &nothing : argument.numbers.data();
  const Index stride = rules & kOneNumber ? 0 : sizeof(double);
  argument.column = {
      reinterpret_cast<const char*>(data), stride, nullptr, 0, Dtype::kFloat64, true};
  return argument;
}

void Call::end_inputs() {
  rows_.from_lists =
      std::all_of(arguments_.begin(), arguments_.end(), [](const Argument& argument) {
        return !(argument.rules & kPerToken) || argument.layout == Layout::kRows;
      });
  if (const py::handle mask = data_.take_if_given("mask");
      mask && (!mask.is_none() || arguments_.empty())) {
    rows_.mask = add("mask", mask, kPerToken | kAnyValue).column;
  }
  for (const Argument& argument : arguments_) {
    if (&argument != &leader()) check_layout(argument);
  }

  const Operand& first = leader();
  rows_.count = positions_ ? positions_->count() : first.row_count();
  rows_.faults = &faults_;
  if (first.is_ragged()) {
    rows_.offsets = first.offsets->data();
    rows_.is_packed = std::none_of(arguments_.begin(), arguments_.end(),
                                   [](const Argument& argument) { return argument.column.rows; });
  } else if (leader_) {
    rows_.width = first.array.shape.sizes[first.array.shape.rank - 1];
  }

  for (const Argument& argument : arguments_) {
    if (!(argument.rules & (kPerToken | kAnyValue))) check_numbers(argument);
  }
}

Result Call::output(const Shape& shape, Dtype dtype, bool has_padding) const {
  NewArray array = new_array(shape, dtype, has_padding);
  const Output output = array.output(rows_.width);
  return {std::move(array.owner), output, Result::kArray};
}

Result Call::token_output(Dtype dtype) const {
  const bool has_padding = rows_.mask.data && !rows_.offsets;
  Result result = output(one_row_.value_or(leader().array.shape), dtype, has_padding);
  if (leader().is_ragged()) result.form = Result::kPacked;
  return result;
}

Result Call::response_output(Dtype dtype) const { return output({1, {rows_.count}}, dtype, false); }

Result Call::scalar_output() const {
  Result result = output({}, result_type(), false);
  result.form = Result::kScalar;
  return result;
}

Result Call::gradient_output(int input) const {
  const Array& array = arguments_.at(input).array;
  const Dtype dtype = array.is_float() ? array.dtype : Dtype::kFloat32;
  Result result = output(array.shape, dtype, rows_.mask.data);
  if (rows_.mask.data && !result.output.is_zeroed) clear_masked_rows(rows_, result.output);
  return result;
}

py::object Call::to_python(const Result& result) const {
  if (result.form == Result::kPacked) return packed_result(result.array, leader().offsets);
  return result.form == Result::kScalar ? py::object(result.array[py::tuple()]) : result.array;
}

}  // namespace rk
