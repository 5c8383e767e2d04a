#include "kernels/groups.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "core/runtime/errors.h"

namespace rk {
namespace {

template <class Visit>
void for_each_reward(const std::vector<double>& rewards, const Grouping& grouping, Visit visit) {
  for (std::size_t at = 0; at < rewards.size(); ++at) {
    if (!std::isnan(rewards[at])) visit(at, grouping.group[at], rewards[at]);
  }
}

// Whether a group's least and greatest rewards differ only by the rounding of a few additions.
// Float32 rewards often arrive widened, in a list or a file, so the values tell the precision, and
// every container gives the same answer.
bool is_tie(double least, double greatest) {
  if (least == greatest) return true;
  const auto is_float32 = [](double x) {
    return std::abs(x) <= FLT_MAX && x == static_cast<float>(x);
  };
  const double gap = greatest - least, size = std::max(std::abs(least), std::abs(greatest));
  const double epsilon = is_float32(least) && is_float32(greatest) ? FLT_EPSILON : DBL_EPSILON;
  // A small reward is often what a penalty leaves of terms near 1, and has their rounding.
  const double terms = std::max(size, std::min(1.0, 16 * size));
  return gap <= 4 * epsilon * terms && gap < 1;  // whole numbers are exact
}

// Each group's length-weighted mean less its plain mean; 0 where the lengths add up to 0.
std::vector<double> length_shifts(const std::vector<double>& rewards, const Grouping& grouping,
                                  const std::vector<double>& lengths,
                                  const std::vector<GroupStats>& stats) {
  std::vector<double> shifts(grouping.count), totals(grouping.count);
  for_each_reward(rewards, grouping, [&](std::size_t at, Index group, double reward) {
    shifts[group] += lengths[at] * (reward - stats[group].mean);
    totals[group] += lengths[at];
  });
  for (Index group = 0; group < grouping.count; ++group) {
    if (totals[group] > 0) shifts[group] /= totals[group];
  }
  return shifts;
}

}  // namespace

Votes one_vote_each(const Grouping& trajectories, const std::vector<double>& rewards,
                    const Grouping& groups, const std::vector<double>& lengths) {
  Votes votes{std::vector<double>(trajectories.count, NAN),
              {std::vector<Index>(trajectories.count), groups.count},
              std::vector<double>(lengths.empty() ? 0 : trajectories.count)};
  for (std::size_t row = 0; row < rewards.size(); ++row) {
    const Index trajectory = trajectories.group[row];
    votes.groups.group[trajectory] = groups.group[row];
    if (!std::isnan(rewards[row])) votes.rewards[trajectory] = rewards[row];
    if (!lengths.empty()) votes.lengths[trajectory] += lengths[row];
  }
  return votes;
}

std::vector<GroupStats> group_stats(const std::vector<double>& rewards, const Grouping& grouping,
                                    int ddof) {
  // Rewards are measured from their group's first, so that equal ones have no rounding error.
  struct Range {
    double first, least, greatest;
  };
  std::vector<Range> ranges(grouping.count);
  std::vector<GroupStats> stats(grouping.count);  // `mean` and `std` hold sums at first
  for_each_reward(rewards, grouping, [&](std::size_t, Index group, double reward) {
    Range& range = ranges[group];
    if (stats[group].size++ == 0) range = {reward, reward, reward};
    range = {range.first, std::min(range.least, reward), std::max(range.greatest, reward)};
    stats[group].mean += reward - range.first;
  });
  for (Index group = 0; group < grouping.count; ++group) {
    GroupStats& own = stats[group];
    own.mean = own.size > 0 ? ranges[group].first + own.mean / static_cast<double>(own.size) : NAN;
    own.informative = !is_tie(ranges[group].least, ranges[group].greatest);
  }
  for_each_reward(rewards, grouping, [&](std::size_t, Index group, double reward) {
    stats[group].std += (reward - stats[group].mean) * (reward - stats[group].mean);
  });
  for (GroupStats& own : stats) {
    own.std = own.informative ? std::sqrt(own.std / static_cast<double>(own.size - ddof)) : 0;
    if (!std::isfinite(own.std)) {
      throw BadValue("rewards are too large: their variance overflows float64");
    }
  }
  return stats;
}

std::vector<double> group_advantages(const std::vector<double>& rewards, const Grouping& grouping,
                                     const std::vector<double>& lengths, GroupOptions options) {
  const std::vector<GroupStats> stats = group_stats(rewards, grouping, options.ddof);
  std::vector<double> shifts;
  if (options.baseline == Baseline::kLengthWeighted) {
    shifts = length_shifts(rewards, grouping, lengths, stats);
  }
  double batch_std = 0;
  if (options.scale == Scale::kBatch) {
    batch_std = group_stats(rewards, {std::vector<Index>(rewards.size()), 1}, options.ddof)[0].std;
  }

  std::vector<double> advantages(rewards.size());
  for_each_reward(rewards, grouping, [&](std::size_t at, Index group, double reward) {
    const GroupStats& own = stats[group];
    if (!own.informative) return;
    double advantage = reward - own.mean;
    if (options.baseline == Baseline::kLengthWeighted) advantage -= shifts[group];
    if (options.baseline == Baseline::kLeaveOneOut) {
      advantage *= static_cast<double>(own.size) / static_cast<double>(own.size - 1);
    }
    if (options.scale != Scale::kNone) {
      const double unit = options.scale == Scale::kGroup  ? own.std
                          : options.scale == Scale::kMean ? std::abs(own.mean)
                                                          : batch_std;
      advantage = unit + options.eps > 0 ? advantage / (unit + options.eps) : 0;
    }
    advantages[at] = advantage;
  });
  return advantages;
}

}  // namespace rk
