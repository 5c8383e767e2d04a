// Group labels, and the functions that take them.
#include "kernels/groups.h"

#include <pybind11/numpy.h>

#include <algorithm>
#include <string_view>
#include <unordered_map>

#include "bindings/entry.h"

namespace rk {
namespace {

Grouping blocks_of(Index size, Index count) {
  if (size < 1 || count % size != 0) {
    throw py::value_error(
        text("groups must be a positive size that divides the ", count, " rewards, got ", size));
  }
  Grouping grouping{std::vector<Index>(count), count / size};
  for (Index at = 0; at < count; ++at) grouping.group[at] = at / size;
  return grouping;
}

// Integers and fixed-width strings are equal when their bytes are.
Grouping by_bytes(const py::array& labels) {
  Grouping grouping{std::vector<Index>(labels.shape(0)), 0};
  std::unordered_map<std::string_view, Index> numbers;
  const char* data = static_cast<const char*>(labels.data());
  const Index stride = labels.strides(0), size = labels.itemsize();
  for (std::size_t at = 0; at < grouping.group.size(); ++at, data += stride) {
    const auto [entry, is_new] = numbers.try_emplace(std::string_view(data, size), grouping.count);
    grouping.group[at] = entry->second;
    grouping.count += is_new;
  }
  return grouping;
}

py::object as_key(py::handle label, std::size_t at) {
  if (PyUnicode_Check(label.ptr()) || PyBytes_Check(label.ptr())) {
    return py::reinterpret_borrow<py::object>(label);
  }
  if (PyObject* number = PyNumber_Index(label.ptr()))
    return py::reinterpret_steal<py::object>(number);
  if (!PyErr_ExceptionMatches(PyExc_TypeError)) throw py::error_already_set();
  PyErr_Clear();
  throw py::type_error(
      text("groups must be integers or strings, got ", type_name(label), " at response ", at));
}

// A dict, because strings keep their hashes.
Grouping by_value(const py::tuple& labels) {
  Grouping grouping{std::vector<Index>(labels.size()), 0};
  py::dict numbers;
  for (std::size_t at = 0; at < labels.size(); ++at) {
    const py::object key = as_key(PyTuple_GET_ITEM(labels.ptr(), at), at);
    if (PyObject* number = PyDict_GetItemWithError(numbers.ptr(), key.ptr())) {
      grouping.group[at] = PyLong_AsLongLong(number);
      continue;
    }
    if (PyErr_Occurred()) throw py::error_already_set();
    numbers[key] = grouping.group[at] = grouping.count++;
  }
  return grouping;
}

// `groups` is what _arrays.labels.labels returns: a size, a 1-D array or a tuple.
Grouping read_groups(py::handle groups, std::size_t count) {
  if (PyLong_Check(groups.ptr())) return blocks_of(groups.cast<Index>(), static_cast<Index>(count));
  const Grouping grouping = py::isinstance<py::array>(groups) ? by_bytes(groups.cast<py::array>())
                                                              : by_value(groups.cast<py::tuple>());
  if (grouping.group.size() != count) {
    throw py::value_error(
        text("groups has ", grouping.group.size(), " labels, but there are ", count, " rewards"));
  }
  return grouping;
}

// A result with field(item) for each of `items`.
template <class T, class Items, class Field>
py::object column_of(const Items& items, Dtype dtype, Field field) {
  const Array column = new_array({1, {static_cast<Index>(items.size())}}, dtype);
  std::transform(items.begin(), items.end(), reinterpret_cast<T*>(column.data), field);
  return column.owner;
}

template <class Items, class Field>
py::object floats_of(const Call& call, const Items& items, Field field) {
  const Dtype dtype = call.result_type();
  return dtype == Dtype::kFloat64 ? column_of<double>(items, dtype, field)
                                  : column_of<float>(items, dtype, field);
}

py::object stats_of_groups(Call& call, Options& options) {
  const std::vector<double>& rewards = call.numbers("rewards", kMissing);
  call.end_inputs();
  const Grouping grouping = read_groups(options.take("groups"), rewards.size());
  const auto stats = group_stats(rewards, grouping, options.get<int>("ddof"));
  return py::make_tuple(
      column_of<Index>(grouping.group, Dtype::kInt64, [](Index group) { return group; }),
      column_of<Index>(stats, Dtype::kInt64, [](GroupStats group) { return group.size; }),
      floats_of(call, stats, [](GroupStats group) { return group.mean; }),
      floats_of(call, stats, [](GroupStats group) { return group.std; }),
      column_of<bool>(stats, Dtype::kUint8, [](GroupStats group) { return group.informative; }));
}

py::object advantages_in_groups(Call& call, Options& options) {
  const std::vector<double>& rewards = call.numbers("rewards", kMissing);
  const std::vector<double>& lengths = call.numbers("lengths", kNonNegative | kOptional);
  call.end_inputs();
  const Grouping grouping = read_groups(options.take("groups"), rewards.size());
  const auto settings = options.get_fields<GroupOptions>();
  std::vector<double> advantages;
  {
    const WithoutGil released(call.rows().count);
    advantages = group_advantages(rewards, grouping, lengths, settings);
  }
  return py::make_tuple(floats_of(call, advantages, [](double advantage) { return advantage; }));
}

}  // namespace

void bind_groups(py::module_& module) {
  bind_call(module, "group_stats", stats_of_groups);
  bind_call(module, "group_advantages", advantages_in_groups);
}

}  // namespace rk
