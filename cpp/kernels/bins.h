// Ways to fill the micro-batches of a plan, here called bins. An item is a response or a group.
//
// Every rank makes the plan for itself, so nothing here may depend on the machine: sorts break
// their ties, effort is counted and not timed, and random numbers come from a standard engine.
#pragma once

#include <optional>
#include <vector>

#include "core/runtime/types.h"

namespace rk {

struct Weight {
  Index tokens = 0;
  double cost = 0;

  Weight operator+(Weight other) const { return {tokens + other.tokens, cost + other.cost}; }
  Weight operator-(Weight other) const { return {tokens - other.tokens, cost - other.cost}; }
};

struct Problem {
  std::vector<Weight> items;  // the longest first
  Index max_tokens, ranks;

  Index count() const { return static_cast<Index>(items.size()); }
};

struct Bin {
  Weight weight;
  std::vector<Index> items;

  void add(const Problem& problem, Index item) {
    items.push_back(item);
    weight = weight + problem.items[item];
  }
};

// In all of these, a bin is empty only if no other has two items.
using Bins = std::vector<Bin>;

// The sum of each step's largest cost, if the costliest bins share the first step, and so on.
// No other order takes less.
double total_time(const Bins& bins, Index ranks);
void sort_by_cost(Bins& bins);

// First-fit decreasing, in a whole number of steps.
Bins first_fit(const Problem& problem);

// Gives each item to the cheapest bin that has room. If none has, the emptiest is overfilled.
Bins cheapest_fit(const Problem& problem, Index count);

// Lowers the total time until it is `goal`, in rounds of exchanges between two bins. No round
// starts after so many tries. All bins must be within the budget, and stay so.
void balance(const Problem& problem, Bins& bins, double goal, Index tries);

// The bins of the least total time, if there are any that fit. It takes exponential time.
std::optional<Bins> search_all(const Problem& problem, Index count);

}  // namespace rk
