// Call's counterpart for kernels over [..., V] logits.
#pragma once

#include <algorithm>
#include <cmath>

#include "bindings/call.h"

namespace rk {

class LogitsCall {
 public:
  LogitsCall(py::handle logits, py::handle ref_logits, py::handle mask, double temperature) {
    add("logits", logits);
    const Shape& shape = inputs_[0].array.shape;
    if (shape.rank == 0 || shape.sizes[shape.rank - 1] == 0) {
      throw py::value_error("logits must have shape [..., V] with V >= 1, got " + shape.str());
    }
    leading_ = shape.without_last();
    if (ref_logits && add("ref_logits", ref_logits).shape != shape) {
      throw py::value_error(text("ref_logits has shape ", inputs_[1].array.shape.str(),
                                 ", but logits has shape ", shape.str()));
    }
    for (Input& input : inputs_) input.offsets = input.array.offsets(leading_.rank);
    valid_.assign(leading_.count(), 1);
    if (!mask.is_none()) {
      const std::vector<double> entries = read("mask", mask).to_doubles();
      for (std::size_t at = 0; at < entries.size(); ++at) {
        check_mask_entry(entries[at], [&] { return place(at); });
        valid_[at] = entries[at] != 0;
      }
    }
    positions_ = {leading_.count(), shape.sizes[leading_.rank], valid_.data(), temperature,
                  &fault_};
  }

  Logits logits(int which) const {
    const Input& input = inputs_[which];
    return {input.array.data, input.offsets.data(), input.array.item_size, input.array.dtype};
  }

  // An argument with one entry a position.
  Array read(const char* name, py::handle value) {
    Array array = read_array(name, value);
    if (array.shape != leading_) {
      throw py::value_error(text(name, " must have shape ", leading_.str(), " to match logits ",
                                 inputs_[0].array.shape.str(), ", got ", array.shape.str()));
    }
    gives_tensors_ |= array.is_tensor;
    return array;
  }

  std::vector<Index> tokens(py::handle value) {
    const Array array = read("tokens", value);
    if (array.is_float() && positions_.count > 0) {
      throw py::type_error("tokens must be integers, got floats");
    }
    const std::vector<double> ids = array.to_doubles();
    std::vector<Index> tokens(ids.size());
    for (std::size_t at = 0; at < ids.size(); ++at) {
      if (!valid_[at]) continue;
      if (ids[at] < 0 || ids[at] >= static_cast<double>(positions_.vocabulary)) {
        throw py::value_error(text("tokens must be from 0 to ", positions_.vocabulary - 1, ", got ",
                                   std::string(py::str(py::int_(py::float_(ids[at])))), place(at),
                                   "; use mask= for padding"));
      }
      tokens[at] = static_cast<Index>(ids[at]);
    }
    return tokens;
  }

  template <class Row>
  Array new_state() const {
    return new_array(state_shape<Row>(), Dtype::kFloat64, true);
  }

  template <class Row>
  Array read_state(py::handle value) const {
    Array state = read_array("state", value);
    if (state.dtype != Dtype::kFloat64 || state.shape != state_shape<Row>()) {
      throw py::value_error("the logits changed shape between the forward and backward passes");
    }
    return state;
  }

  Result gradient(int which) const {
    const Array& input = inputs_[which].array;
    const bool holes = std::find(valid_.begin(), valid_.end(), 0) != valid_.end();
    Array array = new_array(input.shape, input.is_float() ? input.dtype : Dtype::kFloat32, holes);
    const Output output{array.data, positions_.vocabulary * array.item_size, array.item_size,
                        array.dtype};
    return {std::move(array), output};
  }

  template <class Kernel>
  void run(Kernel kernel) {
    const bool wide = std::any_of(inputs_.begin(), inputs_.end(),
                                  [](const Input& input) { return input.array.needs_float64(); });
    {
      const WithoutGil released(positions_.count * positions_.vocabulary);
      kernel(wide ? table().float64 : table().float32, positions_);
    }
    if (fault_) raise_fault();
  }

  template <class Row>
  py::object result(const Array& state, double Row::* field) const {
    const Array out = new_array(leading_, float_type(inputs_[0].array.dtype == Dtype::kFloat64));
    for (Index at = 0; at < positions_.count; ++at) {
      table().encode(out.dtype, &(reinterpret_cast<const Row*>(state.data)[at].*field), 1,
                     out.data + at * out.item_size);
    }
    return to_python(out, gives_tensors_);
  }

  py::object result(const Result& gradient) const {
    return gradient.output.data ? to_python(gradient.array, true) : py::none();
  }

 private:
  struct Input {
    const char* name;
    Array array;
    std::vector<Index> offsets;
  };

  const Array& add(const char* name, py::handle value) {
    inputs_.reserve(2);
    inputs_.push_back({name, read_array(name, value), {}});
    gives_tensors_ |= inputs_.back().array.is_tensor;
    return inputs_.back().array;
  }

  template <class Row>
  Shape state_shape() const {
    return {1, {positions_.count * static_cast<Index>(sizeof(Row) / sizeof(double))}};
  }

  std::string place(std::size_t position) const {
    Shape index = leading_;
    auto rest = static_cast<Index>(position);
    for (int axis = leading_.rank - 1; axis >= 0; rest /= leading_.sizes[axis--]) {
      index.sizes[axis] = rest % leading_.sizes[axis];
    }
    if (index.rank == 2) return text(" at response ", index.sizes[0], ", token ", index.sizes[1]);
    return index.rank ? " at position " + index.str() : "";
  }

  [[noreturn]] void raise_fault() const {
    std::vector<double> row(positions_.vocabulary);
    for (Index at = 0; at < positions_.count; ++at) {
      if (!valid_[at]) continue;
      for (const Input& input : inputs_) {
        table().decode(input.array.dtype, input.array.data + input.offsets[at], row.size(),
                       row.data());
        const auto bad =
            std::find_if(row.begin(), row.end(), [](double x) { return !(x < INFINITY); });
        if (bad != row.end()) {
          throw py::value_error(text(input.name, " must be finite or -inf, got ", non_finite(*bad),
                                     place(at), " (vocabulary entry ", bad - row.begin(), ")"));
        }
        if (std::isinf(*std::max_element(row.begin(), row.end()))) {
          throw py::value_error(text(input.name, " are all -inf", place(at)));
        }
      }
    }
    throw py::value_error(
        "temperature is beyond the range of the logits' type, or the logits changed during the "
        "call");
  }

  std::vector<Input> inputs_;
  Shape leading_;
  std::vector<std::uint8_t> valid_;
  Positions positions_{};
  int fault_ = 0;
  bool gives_tensors_ = false;
};

}  // namespace rk
