#include "bindings/call.h"

#include <algorithm>
#include <cmath>

namespace rk {

Call::Argument& Call::add(Operand operand, Role role) {
  if (arguments_.size() == kMaxArguments) throw std::logic_error("too many arguments in one Call");
  gives_tensors_ |= operand.array.is_tensor;
  return arguments_.emplace_back(Argument{std::move(operand), role, {}, {}});
}

Call::Argument& Call::add_tokens(Operand operand, Role role) {
  const Array& array = operand.array;
  if (!operand.is_ragged() && array.shape.rank == 1 && array.shape.sizes[0] == 0) {
    operand.layout = Layout::kRows;  // an empty list is a batch of no rows
    operand.offsets = std::make_shared<std::vector<Index>>(1);
  }
  if (!operand.is_ragged() && array.shape.rank != 2) {
    throw py::value_error(
        text(operand.name, " must be per token (a [B, T] array, a Ragged or a list of rows), got ",
             operand.describe()));
  }
  const Column column{array.data, operand.is_ragged() ? 0 : array.strides[0], array.item_size,
                      array.dtype, false};
  needs_float64_ |= role == Role::kTokens && array.needs_float64();
  Argument& argument = add(std::move(operand), role);
  argument.column = column;
  if (!leader_) {
    leader_ = &argument;
    needs_float64_ |= argument.gives_float64;
  }
  return argument;
}

Call::Argument& Call::add_responses(Operand operand, Allow allow) {
  if (!operand.is_per_response()) {
    throw py::value_error(
        text(operand.name, " must be per response (1-D or [B, 1]), got ", operand.describe()));
  }
  Argument& argument = add(std::move(operand), Role::kResponses);
  const std::vector<double>& numbers = argument.numbers = argument.array.to_doubles();
  for (std::size_t row = 0; row < numbers.size() && allow != Allow::kAnything; ++row) {
    const double number = numbers[row];
    if (std::isinf(number) || (std::isnan(number) && allow != Allow::kMissing)) {
      throw py::value_error(
          text(argument.name, " must be finite, got ", non_finite(number), " at response ", row));
    }
    if (number < 0 && allow == Allow::kNonNegative) {
      throw py::value_error(
          text(argument.name, " must not be negative, got ", number, " at response ", row));
    }
  }
  argument.column = per_response_column(numbers);
  return argument;
}

Column Call::tokens(const char* name, py::handle value, Gradient gradient) {
  return add_tokens(read_operand(name, value, gradient), Role::kTokens).column;
}

Column Call::tokens_or_responses(const char* name, py::handle value) {
  Operand operand = read_operand(name, value);
  if (operand.is_per_response()) return add_responses(std::move(operand), Allow::kFinite).column;
  if (!operand.is_ragged() && operand.array.shape.rank != 2) {
    throw py::value_error(
        text(name, " must be per response or per token, got ", operand.describe()));
  }
  return add_tokens(std::move(operand), Role::kTokens).column;
}

void Call::like(py::handle value) { add_tokens(read_operand("like", value), Role::kUnread); }

namespace {

// Makes per-response data one row, which is quicker than many rows of one token.
Operand as_single_row(Operand operand) {
  if (!operand.is_per_response()) {
    throw py::value_error(text(operand.name, " must be per response (1-D or [B, 1]), like the data",
                               ", got ", operand.describe()));
  }
  Array& array = operand.array;
  const Index count = operand.row_count();
  if (array.strides[0] != array.item_size) {  // a column of something wider
    Array copy = new_array({1, {count}}, Dtype::kFloat64);
    const std::vector<double> numbers = array.to_doubles();
    std::copy(numbers.begin(), numbers.end(), reinterpret_cast<double*>(copy.data));
    copy.is_tensor = array.is_tensor;
    array = std::move(copy);
  }
  array.shape = {2, {1, count}};
  array.strides[0] = 0;
  return operand;
}

}  // namespace

Column Call::values(const char* name, py::handle value) {
  Operand operand = read_operand(name, value);
  if (operand.is_per_response()) {
    single_row_ = operand.array.shape;
    operand = as_single_row(std::move(operand));
  }
  return add_tokens(std::move(operand), Role::kTokens).column;
}

const std::vector<double>& Call::numbers(const char* name, py::handle value, Allow allow,
                                         Gradient gradient) {
  return add_responses(read_operand(name, value, gradient), allow).numbers;
}

Column Call::responses(const char* name, py::handle value, Allow allow) {
  return add_responses(read_operand(name, value), allow).column;
}

Column Call::responses_or_number(const char* name, py::handle value) {
  double number;
  if (PyFloat_Check(value.ptr())) {
    number = PyFloat_AS_DOUBLE(value.ptr());
  } else {
    Operand operand = read_operand(name, value);
    if (operand.array.shape.rank > 0)
      return add_responses(std::move(operand), Allow::kFinite).column;
    number = operand.array.to_doubles()[0];
    gives_tensors_ |= operand.array.is_tensor;
  }
  if (!std::isfinite(number)) {
    throw py::value_error(text(name, " must be finite, got ", non_finite(number)));
  }
  Argument& argument = add({name, Layout::kDense, {}, nullptr}, Role::kNumber);
  argument.numbers = {number};
  return {reinterpret_cast<const char*>(argument.numbers.data()), 0, 0, Dtype::kFloat64, true};
}

Column Call::upstream(py::handle value) {
  Operand operand = read_operand("the upstream gradient", value);
  if (operand.is_per_response()) return add_responses(std::move(operand), Allow::kAnything).column;
  return add_tokens(std::move(operand), Role::kUnread).column;
}

void Call::check_layout(const Argument& argument) const {
  const Operand& first = leader();
  const bool per_token = argument.role != Role::kResponses;
  if (per_token && argument.is_ragged() != first.is_ragged()) {
    const Operand& padded = first.is_ragged() ? argument : first;
    const Operand& ragged = first.is_ragged() ? first : argument;
    throw py::type_error(text("per-token arguments must be all padded or all ragged, but ",
                              padded.name, " is padded (", padded.describe(), ") and ", ragged.name,
                              " is ", ragged.describe(),
                              ": convert one, with np.array(rows), Ragged.to_padded or "
                              "Ragged.from_padded"));
  }
  if (per_token && !argument.is_ragged() && argument.array.shape != first.array.shape) {
    throw py::value_error(text(argument.name, " has ", argument.describe(), ", but ", first.name,
                               " has ", first.describe()));
  }
  if (argument.row_count() != first.row_count()) {
    throw py::value_error(text(argument.name, " has ", argument.row_count(), " responses, but ",
                               first.name, " has ", first.row_count()));
  }
  if (!argument.is_ragged() || argument.offsets == first.offsets ||
      *argument.offsets == *first.offsets) {
    return;
  }
  const auto [own, other] =
      std::mismatch(argument.offsets->begin(), argument.offsets->end(), first.offsets->begin());
  throw py::value_error(text("response ", own - argument.offsets->begin() - 1, " has ",
                             other[0] - other[-1], " tokens in ", first.name, ", but ",
                             own[0] - own[-1], " in ", argument.name));
}

void Call::mask(py::handle value) {
  if (!value.is_none()) {
    Operand operand = read_operand("mask", value);
    if (single_row_) operand = as_single_row(std::move(operand));
    rows_.mask = add_tokens(std::move(operand), Role::kMask).column;
  }
  for (const Argument& argument : arguments_) {
    if (&argument != &leader() && argument.role != Role::kNumber) check_layout(argument);
  }
  rows_.count = leader().row_count();
  rows_.fault = &fault_;
  if (!leader_) return;
  if (leader_->is_ragged()) {
    rows_.offsets = leader_->offsets->data();
  } else {
    rows_.width = leader_->array.shape.sizes[1];
  }
}

const Operand& Call::leader() const { return leader_ ? *leader_ : arguments_.front(); }

bool Call::all_tokens_are_rows() const {
  return std::all_of(arguments_.begin(), arguments_.end(), [](const Argument& argument) {
    return argument.role != Role::kTokens || argument.layout == Layout::kRows;
  });
}

Result Call::output(const Shape& shape, std::optional<Dtype> dtype) {
  Array array = new_array(shape, dtype.value_or(float_type(leader().gives_float64)));
  const Output output{array.data, 0, array.item_size, array.dtype};
  return {std::move(array), output, false};
}

Result Call::response_output(std::optional<Dtype> dtype) {
  return output({1, {rows_.count}}, dtype);
}

Result Call::token_output() {
  const Shape shape = single_row_.value_or(leader().array.shape);
  Array array = new_array(shape, float_type(leader().gives_float64), rows_.mask.data != nullptr);
  const Output output{array.data, rows_.width * array.item_size, array.item_size, array.dtype};
  return {std::move(array), output, true};
}

py::object Call::result(const Result& result) const {
  if (!result.output.data) return py::none();
  py::object values = to_python(result.array, gives_tensors_);
  return result.per_token && leader().is_ragged() ? new_ragged(values, leader().offsets) : values;
}

py::object Call::result(const std::vector<double>& values, std::optional<Shape> shape) {
  const auto count = static_cast<Index>(values.size());
  const Result copy = output(shape.value_or(Shape{1, {count}}));
  table().encode(copy.array.dtype, values.data(), count, copy.array.data);
  return result(copy);
}

py::object Call::scalar(double value) {
  py::object array = result({value}, Shape{});
  return gives_tensors_ ? array : py::object(array[py::tuple()]);
}

}  // namespace rk
