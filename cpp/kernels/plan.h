// Cuts a batch into micro-batches for several ranks, under a budget of tokens.
//
// plan.cpp finds the fewest steps. An attempt gives each response, longest first, to the cheapest
// micro-batch with room, and balance.cpp then exchanges responses between them. Effort is a count,
// never a time, so that every rank gets the same plan.
#pragma once

#include "kernels/bins.h"

namespace rk {

struct Plan {
  Index steps;
  std::vector<Index> batches;  // each item's micro-batch: rank * steps + step
  double efficiency;
};

// No item may have more than `max_tokens`.
Plan plan_batches(const std::vector<Weight>& items, Index max_tokens, Index ranks);

}  // namespace rk
