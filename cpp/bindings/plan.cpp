// The native half of plan_batches: from lengths and labels to items, and from a plan to arrays.
#include "kernels/plan.h"

#include <algorithm>

#include "bindings/entry.h"
#include "bindings/labels.h"
#include "core/runtime/errors.h"

namespace rk {
namespace {

// Throws if a response or a group is over the budget.
std::vector<Weight> weigh_groups(const std::vector<double>& lengths, const Grouping& groups,
                                 Index max_tokens, Index pad_to, double attention) {
  const auto over_budget = [=](const std::string& subject, Index tokens) {
    return BadValue(text(subject, " has ", tokens, " tokens", pad_to > 1 ? " once padded" : "",
                         ", but max_tokens is ", max_tokens));
  };
  const double unit = std::max(1.0, attention);  // only ratios of costs matter, and none overflows
  std::vector<Weight> items(groups.count);
  Index total = 0;
  for (std::size_t row = 0; row < lengths.size(); ++row) {
    const auto length = static_cast<Index>(std::min(lengths[row], 0x1p62));
    const Index tokens = pad_to > 1 ? (length + pad_to - 1) / pad_to * pad_to : length;
    if (tokens > max_tokens) throw over_budget(text("response ", row), tokens);
    if ((total += tokens) >= Index{1} << 53) {
      throw BadValue(text("lengths add up to 2**53 or more at response ", row));
    }
    const auto size = static_cast<double>(tokens);
    Weight& item = items[groups.group[row]];
    item = item + Weight{tokens, size / unit + attention / unit * size * size};
  }
  for (std::size_t row = 0; row < lengths.size(); ++row) {
    const Index group = groups.group[row];
    if (items[group].tokens <= max_tokens) continue;
    throw over_budget(text("group ", group, " by first appearance, that of response ", row, ","),
                      items[group].tokens);
  }
  return items;
}

// For each rank, a list of arrays in which each group's responses stand together.
py::list list_batches(const Plan& plan, const Grouping& groups, Index ranks) {
  std::vector<Index> group_sizes(groups.count), sizes(ranks * plan.steps);
  for (const Index group : groups.group) ++group_sizes[group], ++sizes[plan.batches[group]];

  py::list of_ranks;
  std::vector<Index*> batch_ends, group_ends;  // where the next response goes
  for (Index rank = 0; rank < ranks; ++rank) {
    py::list of_steps;
    for (Index step = 0; step < plan.steps; ++step) {
      const Array batch = new_array({1, {sizes[rank * plan.steps + step]}}, Dtype::kInt64);
      batch_ends.push_back(reinterpret_cast<Index*>(batch.data));
      of_steps.append(batch.owner);
    }
    of_ranks.append(of_steps);
  }
  for (Index group = 0; group < groups.count; ++group) {
    group_ends.push_back(batch_ends[plan.batches[group]]);
    batch_ends[plan.batches[group]] += group_sizes[group];
  }
  for (std::size_t row = 0; row < groups.group.size(); ++row)
    *group_ends[groups.group[row]]++ = row;
  return of_ranks;
}

py::object plan_of_lengths(Call& call, Options& options) {
  const std::vector<double>& lengths = call.numbers("lengths", kNonNegative | kWhole);
  call.end_inputs();
  const Grouping groups = read_labels("groups", options.take("groups"), call.rows().count);
  const auto max_tokens = options.get<Index>("max_tokens"), ranks = options.get<Index>("ranks");
  const std::vector<Weight> items = weigh_groups(
      lengths, groups, max_tokens, options.get<Index>("pad_to"), options.get<double>("attention"));
  Plan plan;
  {
    const WithoutGil released(INT64_MAX);  // even a small plan takes milliseconds
    plan = plan_batches(items, max_tokens, ranks);
  }
  return py::make_tuple(list_batches(plan, groups, ranks), plan.efficiency);
}

}  // namespace

void bind_plan(py::module_& module) { bind_call(module, "plan_batches", plan_of_lengths); }

}  // namespace rk
