// The benchmark's memory limit.
#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <vector>

#include "bindings/python.h"
#include "kernels/table.h"

namespace rk {
namespace {

using Words = py::array_t<std::uint32_t, py::array::c_style>;
using Places = py::array_t<Index, py::array::c_style>;

Words stream_arrays(const std::vector<Words>& reads, std::vector<Words> writes,
                    const Places& begins, const Places& ends, Words side, bool writes_side,
                    int prefetch_words) {
  const auto readable = [](const Words& words) { return const_cast<std::uint32_t*>(words.data()); };
  const Index segments = begins.size();
  if (segments == 0 || ends.size() != segments || reads.size() + writes.size() > 5) {
    throw py::value_error("expected at most five arrays, and an end for each segment's begin");
  }
  Words checksums(segments);
  Traffic traffic{{},
                  static_cast<int>(reads.size()),
                  static_cast<int>(writes.size()),
                  begins.data(),
                  ends.data(),
                  segments,
                  writes_side ? side.mutable_data() : readable(side),
                  side.size(),
                  writes_side,
                  prefetch_words,
                  checksums.mutable_data()};
  const auto [lowest, highest] = std::minmax_element(begins.data(), begins.data() + segments);
  const Index reach = std::max(*highest, *std::max_element(ends.data(), ends.data() + segments));
  for (int at = 0; at < traffic.reads + traffic.writes; ++at) {
    const bool is_read = at < traffic.reads;
    if (*lowest < 0 || reach > (is_read ? reads[at] : writes[at - traffic.reads]).size()) {
      throw py::value_error(text("a segment lies outside array ", at));
    }
    traffic.arrays[at] = is_read ? readable(reads[at]) : writes[at - traffic.reads].mutable_data();
  }
  if (!table().stream(traffic)) {
    throw py::value_error(
        text("no loop has ", traffic.reads, " reads, ", traffic.writes, " writes"));
  }
  return checksums;
}

}  // namespace

void bind_stream(py::module_& module) {
  // A converted copy would be timed, and an output's would be thrown away.
  module.def("stream", stream_arrays, py::arg("reads").noconvert(), py::arg("writes").noconvert(),
             py::arg("begins").noconvert(), py::arg("ends").noconvert(),
             py::arg("side").noconvert(), py::arg("writes_side"), py::arg("prefetch_words"));
}

}  // namespace rk
