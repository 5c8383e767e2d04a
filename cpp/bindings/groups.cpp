// The functions that take group labels.
#include "kernels/groups.h"

#include <algorithm>

#include "bindings/entry.h"
#include "bindings/labels.h"

namespace rk {
namespace {

struct Labels {
  Grouping groups;
  std::optional<Grouping> trajectories;

  Labels(const Call& call, Options& options)
      : groups(read_labels("groups", options.take("groups"), call.rows().count)) {
    if (const py::handle given = options.take("trajectories"); !given.is_none()) {
      trajectories = read_labels("trajectories", given, call.rows().count, &groups);
    }
  }

  // Returns use(rewards, groups, lengths), with one entry for each trajectory, or else for each
  // row.
  template <class Use>
  auto with_votes(const std::vector<double>& rewards, const std::vector<double>& lengths,
                  Use use) const {
    if (!trajectories) return use(rewards, groups, lengths);
    const Votes votes = one_vote_each(*trajectories, rewards, groups, lengths);
    return use(votes.rewards, votes.groups, votes.lengths);
  }
};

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

// The option `name` is what the public function calls the rewards.
py::object stats_of_groups(Call& call, Options& options) {
  const auto name = options.get<std::string>("name");
  const std::vector<double>& rewards = call.numbers(name.c_str(), kMissing);
  call.end_inputs();
  const Labels labels(call, options);
  const int ddof = options.get<int>("ddof");
  const auto stats = labels.with_votes(rewards, {}, [=](auto& votes, auto& groups, auto&) {
    return group_stats(votes, groups, ddof);
  });
  return py::make_tuple(
      column_of<Index>(labels.groups.group, Dtype::kInt64, [](Index group) { return group; }),
      column_of<Index>(stats, Dtype::kInt64, [](GroupStats group) { return group.size; }),
      floats_of(call, stats, [](GroupStats group) { return group.mean; }),
      floats_of(call, stats, [](GroupStats group) { return group.std; }),
      column_of<bool>(stats, Dtype::kUint8, [](GroupStats group) { return group.informative; }));
}

py::object advantages_in_groups(Call& call, Options& options) {
  const std::vector<double>& rewards = call.numbers("rewards", kMissing);
  const std::vector<double>& lengths = call.numbers("lengths", kNonNegative | kOptional);
  call.end_inputs();
  const Labels labels(call, options);
  const auto settings = options.get_fields<GroupOptions>();
  std::vector<double> advantages;
  {
    const WithoutGil released(call.rows().count);
    advantages = labels.with_votes(
        rewards, lengths, [=](auto&... votes) { return group_advantages(votes..., settings); });
  }
  if (labels.trajectories) {
    const auto of_trajectory = [&](Index trajectory) { return advantages[trajectory]; };
    return py::make_tuple(floats_of(call, labels.trajectories->group, of_trajectory));
  }
  return py::make_tuple(floats_of(call, advantages, [](double advantage) { return advantage; }));
}

}  // namespace

void bind_groups(py::module_& module) {
  bind_call(module, "group_stats", stats_of_groups);
  bind_call(module, "group_advantages", advantages_in_groups);
}

}  // namespace rk
