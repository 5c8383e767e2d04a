// One call of a per-token kernel: reads its arguments, checks that they agree, allocates its
// results, runs it without the GIL and turns a fault into an exception.
//
// The order is: arguments, mask(), outputs, run(), result().
#pragma once

#include <exception>
#include <optional>

#include "bindings/operand.h"
#include "core/dispatch.h"

namespace rk {

// Releases the GIL, unless the work is over sooner than another thread would hand the GIL back.
class WithoutGil {
 public:
  explicit WithoutGil(Index work) {
    if (work > 8192) release_.emplace();
  }

 private:
  std::optional<py::gil_scoped_release> release_;
};

inline Column per_response_column(const std::vector<double>& values) {
  static const double nothing = 0;  // a null pointer would mean "absent"
  const double* data = values.empty() ? &nothing : values.data();
  return {reinterpret_cast<const char*>(data), sizeof(double), 0, Dtype::kFloat64, true};
}

struct Result {
  Array array;
  Output output{};  // absent unless it came from Call
  bool per_token = false;
  operator Output() const { return output; }
};

class Call {
 public:
  Call() { arguments_.reserve(kMaxArguments); }

  Column tokens(const char* name, py::handle value, Gradient gradient = Gradient::kIgnored);
  // Per response if 1-D or [B, 1], else per token.
  Column tokens_or_responses(const char* name, py::handle value);
  // Gives the call its layout; its values are not read.
  void like(py::handle value);
  // Per token, or per response read as a single row. It must be the only argument.
  Column values(const char* name, py::handle value);

  enum class Allow { kNonNegative, kFinite, kMissing, kAnything };
  const std::vector<double>& numbers(const char* name, py::handle value,
                                     Allow allow = Allow::kFinite,
                                     Gradient gradient = Gradient::kIgnored);
  Column responses(const char* name, py::handle value, Allow allow = Allow::kFinite);
  // Per response, or one number for all.
  Column responses_or_number(const char* name, py::handle value);
  // A gradient from autograd, which may hold anything.
  Column upstream(py::handle value);

  // Also checks that every argument has the same responses and lengths.
  void mask(py::handle value = py::none());

  Result token_output();
  Result response_output(std::optional<Dtype> dtype = std::nullopt);
  Result output(const Shape& shape, std::optional<Dtype> dtype = std::nullopt);

  // Returns kernel(kernels, rows).
  template <class Kernel>
  auto run(Kernel kernel) {
    struct FaultCheck {
      Call& call;
      const int exceptions = std::uncaught_exceptions();
      ~FaultCheck() noexcept(false) {
        if (call.fault_ && std::uncaught_exceptions() == exceptions) call.find_fault();
      }
    } check{*this};
    const WithoutGil released(positions());
    return kernel(needs_float64_ ? table().float64 : table().float32, rows_);
  }

  // Raises for the first input that must be refused. There may be none: finite ones can overflow.
  void find_fault() const;

  py::object result(const Result& result) const;
  // A float64 vector as a per-response result, or as one of the given shape.
  py::object result(const std::vector<double>& values, std::optional<Shape> shape = std::nullopt);
  py::object scalar(double value);

  const Rows& rows() const { return rows_; }
  Index positions() const {
    return rows_.offsets ? rows_.offsets[rows_.count] : rows_.count * rows_.width;
  }
  const Operand& leader() const;
  bool all_tokens_are_rows() const;
  void give_tensors() { gives_tensors_ = true; }

 private:
  static constexpr int kMaxArguments = 8;  // reserved, so that references to them stay valid

  enum class Role { kTokens, kUnread, kMask, kResponses, kNumber };
  struct Argument : Operand {
    Role role;
    Column column;
    std::vector<double> numbers;
  };

  Argument& add(Operand operand, Role role);
  Argument& add_tokens(Operand operand, Role role);
  Argument& add_responses(Operand operand, Allow allow);
  void check_layout(const Argument& argument) const;

  std::vector<Argument> arguments_;
  const Argument* leader_ = nullptr;  // the first per-token argument
  Rows rows_{};
  int fault_ = 0;
  bool needs_float64_ = false, gives_tensors_ = false;
  std::optional<Shape> single_row_;  // the shape of per-response data that is read as one row
};

}  // namespace rk
