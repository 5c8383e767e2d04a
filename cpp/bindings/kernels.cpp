// Binds every kernel of kernels/list.h, from its signature alone.
#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <array>
#include <tuple>

#include "bindings/entry.h"
#include "core/targets/moments.h"

namespace rk {
namespace {

// What a kernel's parameters are made from, one after another.
struct Source {
  Call& call;
  Options& options;
  const char* const* names;

  const char* next_name() { return *names++; }
};

// Parameter<P> makes a `value` of type P in three steps: its constructor reads it, allocate() runs
// once the inputs are known to agree, and collect() adds it to the results after the kernel.
// kNames is how many of the list's names it takes.
template <int kNameCount>
struct Steps {
  static constexpr int kNames = kNameCount;
  void allocate(Call&) {}
  void collect(const Call&, py::list&) const {}
};

// A single option.
template <class P, class = void>
struct Parameter : Steps<1> {
  P value;
  explicit Parameter(Source& source) : value(source.options.get<P>(source.next_name())) {}
};

struct IgnoreField {
  template <class Member>
  void operator()(const char*, Member&) const {}
};

// A struct of options.
template <class P>
struct Parameter<P, decltype(P{}.fields(IgnoreField{}))> : Steps<0> {
  P value;
  explicit Parameter(Source& source) : value(source.options.get_fields<P>()) {}
};

// A struct of numbers that the kernel fills, returned as a dict.
template <class P>
struct Parameter<P&> : Steps<0> {
  P value{};
  explicit Parameter(Source&) {}
  void collect(const Call&, py::list& results) const { results.append(write_fields(value)); }
};

template <unsigned kRules>
struct Parameter<Input<kRules>> : Steps<1> {
  Input<kRules> value;
  explicit Parameter(Source& source) : value{source.call.input(source.next_name(), kRules)} {}
};

template <>
struct Parameter<Ids> : Steps<1> {
  std::vector<Index> ids;
  Ids value{};
  explicit Parameter(Source& source) : ids(source.options.get<decltype(ids)>(source.next_name())) {}
  void allocate(Call&) { value = {ids.data(), static_cast<Index>(ids.size())}; }
};

template <class State>
struct Parameter<PerPosition<State>> : Steps<1> {
  PerPosition<State> value{};
  py::array array;
  std::vector<Index> slots;

  explicit Parameter(Source& source)
      : array(source.options.take(source.next_name()).cast<py::array>()) {}
  void allocate(Call& call) {
    const Rows& rows = call.rows();
    Index valid = rows.count;
    if (rows.mask.data) {
      slots.resize(rows.count);
      valid = 0;
      for (Index row = 0; row < rows.count; ++row) slots[row] = valid, valid += rows.counts(row);
    }
    if (!(array.flags() & py::array::c_style) || array.nbytes() != valid * Index{sizeof(State)}) {
      throw py::value_error("an input changed shape between two passes over it");
    }
    value = {static_cast<State*>(array.mutable_data()), rows.mask.data ? slots.data() : nullptr};
  }
};

Result allocate(Call& call, TokenOutput& output) {
  Result result = call.token_output(call.result_type());
  output = {result.output};
  return result;
}

Result allocate(Call& call, ByteOutput& output) {
  Result result = call.token_output(Dtype::kInt8);
  output = {result.output};
  return result;
}

Result allocate(Call& call, FlagOutput& output) {
  Result result = call.token_output(Dtype::kUint8);
  output = {result.output};
  return result;
}

Result allocate(Call& call, ResponseOutput& output) {
  Result result = call.response_output(call.result_type());
  output = {result.output};
  return result;
}

Result allocate(Call& call, ScalarOutput& output) {
  Result result = call.scalar_output();
  output = {result.output};
  return result;
}

Result allocate(Call& call, CountOutput& output) {
  Result result = call.response_output(Dtype::kInt64);
  output = {reinterpret_cast<Index*>(result.output.data)};
  return result;
}

template <int kInput>
Result allocate(Call& call, GradientOf<kInput>& output) {
  Result result = call.gradient_output(kInput);
  output = {{result.output}};
  return result;
}

template <class P>
constexpr bool kIsIfWanted = false;
template <class P>
constexpr bool kIsIfWanted<IfWanted<P>> = true;

// An array that the kernel fills; None if it is not wanted.
template <class P>
struct Parameter<P, decltype(void(allocate(std::declval<Call&>(), std::declval<P&>())))>
    : Steps<kIsIfWanted<P>> {
  P value{};
  bool wanted;
  std::optional<Result> result;

  explicit Parameter(Source& source)
      : wanted(!kIsIfWanted<P> || source.options.get<bool>(source.next_name())) {}
  void allocate(Call& call) {
    if (wanted) result = rk::allocate(call, value);
  }
  void collect(const Call& call, py::list& results) const {
    results.append(result ? call.to_python(*result) : py::none());
  }
};

template <class... Types, class... Names>
void bind_kernel(py::module_& module, const char* name,
                 void (*Kernels::*kernel)(const Rows&, Types...), Names... name_list) {
  static_assert((Parameter<Types>::kNames + ...) == sizeof...(Names),
                "kernels/list.h must name each input and option of the kernel");
  const std::array<const char*, sizeof...(Names)> names{name_list...};
  bind_call(module, name, [kernel, names](Call& call, Options& options) {
    Source source{call, options, names.data()};
    std::tuple parameters{Parameter<Types>(source)...};  // braces: read from left to right
    call.end_inputs();
    py::list results;
    const auto run = [&](auto&... each) {
      (each.allocate(call), ...);
      call.run([&](const Kernels& kernels) { (kernels.*kernel)(call.rows(), each.value...); });
      (each.collect(call, results), ...);
    };
    std::apply(run, parameters);
    return results;
  });
}

py::dict merge_moments(const std::array<double, 3>& a, const std::array<double, 3>& b) {
  Moments merged{a[0], a[1], a[2]};
  merged += {b[0], b[1], b[2]};
  return write_fields(merged);
}

}  // namespace

void bind_kernels(py::module_& module) {
#define RK_BIND(name, ...) bind_kernel(module, #name, &Kernels::name, __VA_ARGS__);
  RK_KERNELS(RK_BIND)
#undef RK_BIND
  module.def("merge_moments", merge_moments);
}

}  // namespace rk
