// Group labels, and the functions that take them.
#include "kernels/groups.h"

#include <pybind11/numpy.h>

#include <algorithm>
#include <string_view>
#include <unordered_map>

#include "bindings/call.h"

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

// `groups` is what _inputs.labels returns: a size, a 1-D array or a tuple.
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

template <class T, class Items, class Field>
py::object column_of(Call& call, const Items& items, Dtype dtype, Field field) {
  const Result out = call.output({1, {static_cast<Index>(items.size())}}, dtype);
  std::transform(items.begin(), items.end(), reinterpret_cast<T*>(out.output.data), field);
  return call.result(out);
}

py::tuple stats_of_groups(py::handle rewards_in, py::handle groups, bool tensors, int ddof) {
  Call call;
  if (tensors) call.give_tensors();
  const std::vector<double>& rewards = call.numbers("rewards", rewards_in, Call::Allow::kMissing);
  const Grouping grouping = read_groups(groups, rewards.size());
  const std::vector<GroupStats> stats = group_stats(rewards, grouping, ddof);
  std::vector<double> means, stds;
  for (const GroupStats& group : stats) means.push_back(group.mean), stds.push_back(group.std);
  return py::make_tuple(
      column_of<Index>(call, grouping.group, Dtype::kInt64, [](Index group) { return group; }),
      column_of<Index>(call, stats, Dtype::kInt64, [](GroupStats s) { return s.size; }),
      call.result(means), call.result(stds),
      column_of<bool>(call, stats, Dtype::kUint8, [](GroupStats s) { return s.informative; }));
}

py::object advantages_in_groups(py::handle rewards_in, py::handle groups, bool tensors,
                                py::handle lengths_in, int baseline, int scale, int ddof,
                                double eps) {
  Call call;
  if (tensors) call.give_tensors();
  const GroupOptions options{static_cast<Baseline>(baseline), static_cast<Scale>(scale), ddof, eps};
  const std::vector<double>& rewards = call.numbers("rewards", rewards_in, Call::Allow::kMissing);
  const std::vector<double> unused;
  const std::vector<double>& lengths =
      options.baseline == Baseline::kLengthWeighted
          ? call.numbers("lengths", lengths_in, Call::Allow::kNonNegative)
          : unused;
  call.mask();
  const Grouping grouping = read_groups(groups, rewards.size());
  std::vector<double> advantages;
  {
    const WithoutGil released(call.rows().count);
    advantages = group_advantages(rewards, grouping, lengths, options);
  }
  return call.result(advantages);
}

}  // namespace

void bind_groups(py::module_& module) {
  module.def("group_stats", stats_of_groups);
  module.def("group_advantages", advantages_in_groups);
}

}  // namespace rk
