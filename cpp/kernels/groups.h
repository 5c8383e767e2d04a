// Statistics and advantages within groups of responses. A NaN reward is a missing one.
#pragma once

#include <vector>

#include "core/runtime/types.h"

namespace rk {

struct Grouping {
  std::vector<Index> group;  // each response's, numbered by first appearance
  Index count;
};

struct GroupStats {
  Index size;
  double mean, std;
  bool informative;
};

enum class Baseline { kMean, kLeaveOneOut, kLengthWeighted };
enum class Scale { kGroup, kBatch, kNone, kMean };

struct GroupOptions {
  Baseline baseline;
  Scale scale;
  int ddof;
  double eps;

  template <class Visit>
  void fields(Visit visit) {
    visit("baseline", baseline), visit("scale", scale), visit("ddof", ddof), visit("eps", eps);
  }
};

// One entry for each trajectory: its last reward that is not missing, and its rows' total length.
struct Votes {
  std::vector<double> rewards;
  Grouping groups;
  std::vector<double> lengths;
};

// The rows of a trajectory must be in one group. `lengths` may be empty.
Votes one_vote_each(const Grouping& trajectories, const std::vector<double>& rewards,
                    const Grouping& groups, const std::vector<double>& lengths);

std::vector<GroupStats> group_stats(const std::vector<double>& rewards, const Grouping& grouping,
                                    int ddof);

// `lengths` is read only by the length-weighted baseline.
std::vector<double> group_advantages(const std::vector<double>& rewards, const Grouping& grouping,
                                     const std::vector<double>& lengths, GroupOptions options);

}  // namespace rk
