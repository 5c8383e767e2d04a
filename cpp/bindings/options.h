// A kernel's options, from Python objects to their C++ types. Python has checked their ranges.
//
// A struct takes part through fields(visit), which calls visit(name, member) for each member.
#pragma once

#include <type_traits>

#include "bindings/named.h"
#include "objectives/list.h"

namespace rk {

template <class Option>
Option to_option(py::handle value) {
  if constexpr (std::is_enum_v<Option>) {
    return static_cast<Option>(value.cast<int>());
  } else {
    return value.cast<Option>();
  }
}

// Fills each member from find(name). None leaves a member at its default.
template <class Struct, class Find>
Struct read_fields(Find find) {
  Struct result{};
  result.fields([&](const char* name, auto& member) {
    const auto value = find(name);
    if (!value.is_none()) member = to_option<std::decay_t<decltype(member)>>(value);
  });
  return result;
}

template <class Struct>
py::dict write_fields(Struct values) {
  py::dict result;
  values.fields([&](const char* name, double member) { result[name] = member; });
  return result;
}

// The objective of that name, with the Python object's fields.
template <std::size_t kIndex = 0>
Objective read_objective(const std::string& name, py::handle value) {
  if constexpr (kIndex == std::variant_size_v<Objective>) {
    throw py::type_error(text("objective ", name, " is not one of the extension's"));
  } else {
    using Rule = std::variant_alternative_t<kIndex, Objective>;
    if (name != Rule::kName) return read_objective<kIndex + 1>(name, value);
    return read_fields<Rule>([&](const char* field) { return py::object(value.attr(field)); });
  }
}

template <>
inline Objective to_option<Objective>(py::handle value) {
  return read_objective(value.attr("_struct_name").cast<std::string>(), value);
}

class Options : public NamedArguments {
 public:
  using NamedArguments::NamedArguments;

  template <class Option>
  Option get(const char* name) {
    return to_option<Option>(take(name));
  }

  // A struct whose members are each an option.
  template <class Struct>
  Struct get_fields() {
    return read_fields<Struct>([&](const char* name) { return take(name); });
  }
};

}  // namespace rk
