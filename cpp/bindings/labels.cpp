#include "bindings/labels.h"

#include <pybind11/numpy.h>

#include <cstring>
#include <string_view>

namespace rk {
namespace {

// Numbers the classes of equal rows by first appearance. The table is flat, because nearly every
// trajectory is a class of its own, and std::unordered_map would allocate a node for each.
// hash(row) is called once for each row, before any equal(a, b).
template <class Hash, class Equal>
Grouping number_rows(Index count, const Grouping* within, Hash hash, Equal equal) {
  const auto outer = [&](Index row) { return within ? within->group[row] : 0; };
  const auto mix = [](std::uint64_t x) { return (x ^ x >> 32) * 0x9e3779b97f4a7c15; };
  // Until a row is numbered, this holds its hash.
  Grouping grouping{std::vector<Index>(count), 0};
  std::vector<Index>& numbers = grouping.group;
  for (Index row = 0; row < count; ++row) numbers[row] = mix(mix(hash(row)) + outer(row));

  int bits = 1;
  while (Index{1} << bits < 2 * count) ++bits;
  const std::uint64_t last = (std::uint64_t{1} << bits) - 1;
  const auto home = [&](Index row) { return std::uint64_t(numbers[row]) >> (64 - bits); };
  // A slot in use holds 1 + the first row of a class, below some bits of its hash.
  std::vector<std::uint64_t> slots(last + 1);
  for (Index row = 0; row < count; ++row) {
    constexpr Index kAhead = 8;
    if (row + kAhead < count) __builtin_prefetch(&slots[home(row + kAhead)]);
    const std::uint64_t tag = std::uint64_t(numbers[row]) << bits;
    for (std::uint64_t at = home(row);; at = (at + 1) & last) {
      if (slots[at] == 0) {
        slots[at] = tag | (row + 1);
        numbers[row] = grouping.count++;
        break;
      }
      const Index first = (slots[at] & last) - 1;
      if ((slots[at] & ~last) != tag || outer(first) != outer(row) || !equal(first, row)) continue;
      numbers[row] = numbers[first];
      break;
    }
  }
  return grouping;
}

template <class Key>
Grouping by_key(Index count, const Grouping* within, Key key) {
  return number_rows(
      count, within, [&](Index row) { return std::hash<decltype(key(row))>{}(key(row)); },
      [&](Index a, Index b) { return key(a) == key(b); });
}

Grouping blocks_of(const char* name, Index size, Index count, const Grouping* within) {
  if (size < 1 || count % size != 0) {
    throw py::value_error(
        text(name, " must be a positive size that divides the ", count, " responses, got ", size));
  }
  Grouping blocks{std::vector<Index>(count), count / size};
  for (Index row = 0; row < count; ++row) blocks.group[row] = row / size;
  return within ? by_key(count, within, [&](Index row) { return blocks.group[row]; }) : blocks;
}

// Integers and fixed-width strings are equal when their bytes are.
Grouping by_bytes(const py::array& labels, const Grouping* within) {
  const char* const data = static_cast<const char*>(labels.data());
  const Index stride = labels.strides(0), size = labels.itemsize();
  if (size != sizeof(std::uint64_t)) {
    return by_key(labels.shape(0), within,
                  [=](Index row) { return std::string_view(data + row * stride, size); });
  }
  return by_key(labels.shape(0), within, [=](Index row) {
    std::uint64_t word;
    std::memcpy(&word, data + row * stride, sizeof word);
    return word;
  });
}

py::object as_simple_key(const char* name, py::handle label, Index row) {
  if (PyUnicode_Check(label.ptr()) || PyBytes_Check(label.ptr())) {
    return py::reinterpret_borrow<py::object>(label);
  }
  if (PyObject* number = PyNumber_Index(label.ptr())) {
    return py::reinterpret_steal<py::object>(number);
  }
  if (!PyErr_ExceptionMatches(PyExc_TypeError)) throw py::error_already_set();
  PyErr_Clear();
  throw py::type_error(text(name, " must be integers or strings, or tuples of them, got ",
                            type_name(label), " at response ", row));
}

py::object as_key(const char* name, py::handle label, Index row) {
  if (!PyTuple_Check(label.ptr())) return as_simple_key(name, label, row);
  py::tuple key(PyTuple_GET_SIZE(label.ptr()));
  for (std::size_t at = 0; at < key.size(); ++at) {
    key[at] = as_simple_key(name, PyTuple_GET_ITEM(label.ptr(), at), row);
  }
  return std::move(key);
}

// By Python's own hash, which a string keeps.
Grouping by_value(const char* name, const py::tuple& labels, const Grouping* within) {
  const auto count = static_cast<Index>(labels.size());
  std::vector<py::handle> keys(count);
  py::list converted;  // keeps the keys that `labels` does not
  const auto hash = [&](Index row) {
    const py::handle label = PyTuple_GET_ITEM(labels.ptr(), row);
    const py::object key = as_key(name, label, row);
    if (!key.is(label)) converted.append(key);
    return py::hash(keys[row] = key);
  };
  return number_rows(count, within, hash, [&](Index a, Index b) { return keys[a].equal(keys[b]); });
}

}  // namespace

Grouping read_labels(const char* name, py::handle labels, Index count, const Grouping* within) {
  if (PyLong_Check(labels.ptr())) return blocks_of(name, labels.cast<Index>(), count, within);
  if (const auto given = static_cast<Index>(py::len(labels)); given != count) {
    throw py::value_error(
        text(name, " has ", given, " labels, but there are ", count, " responses"));
  }
  return py::isinstance<py::array>(labels) ? by_bytes(labels.cast<py::array>(), within)
                                           : by_value(name, labels.cast<py::tuple>(), within);
}

}  // namespace rk
