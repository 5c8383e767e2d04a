#include "kernels/plan.h"

#include <algorithm>
#include <numeric>

namespace rk {
namespace {

// So few items are planned by trying everything.
constexpr Index kFewItems = 12;

// The effort that goes into balance, at up to a microsecond a try. Saving a step is worth more.
constexpr Index kTries = 4096;
Index tries_for_a_step(const Problem& problem) { return 4 * kTries + problem.count() / 2; }

Weight total_of(const Problem& problem) {
  return std::accumulate(problem.items.begin(), problem.items.end(), Weight{});
}

// The tokens need room, and a bin holds only so many items of a given length or more.
Index lower_bound_of_steps(const Problem& problem) {
  Index last_bin = std::max<Index>(0, total_of(problem).tokens - 1) / problem.max_tokens;
  for (Index at = 0; at < problem.count() && problem.items[at].tokens > 0; ++at) {
    last_bin = std::max(last_bin, at / (problem.max_tokens / problem.items[at].tokens));
  }
  return last_bin / problem.ranks + 1;
}

void weigh(const Problem& problem, Bins& bins) {
  for (Bin& bin : bins) {
    bin.weight = {};
    for (const Index item : bin.items) bin.weight = bin.weight + problem.items[item];
  }
}

// Bins for so many steps, none of them over the budget, if such are found.
std::optional<Bins> pack(const Problem& problem, Index steps, Index tries) {
  const Index count = steps * problem.ranks;
  if (problem.count() <= kFewItems) return search_all(problem, count);
  Bins bins = cheapest_fit(problem, count);
  const auto fits = [&](const Bin& bin) { return bin.weight.tokens <= problem.max_tokens; };
  if (std::all_of(bins.begin(), bins.end(), fits)) return bins;

  // Relieving the fullest bin is balancing too: of one step without a budget, where cost is tokens.
  Problem by_tokens{problem.items, total_of(problem).tokens, count};
  for (Weight& item : by_tokens.items) item.cost = static_cast<double>(item.tokens);
  weigh(by_tokens, bins);
  balance(by_tokens, bins, static_cast<double>(problem.max_tokens), tries);
  weigh(problem, bins);
  if (std::all_of(bins.begin(), bins.end(), fits)) return bins;
  return std::nullopt;
}

// The lower bound nearly always holds. If not, first-fit decreasing is often the best there is, so
// the bisection starts just below it. Its own bins are the last resort, being hard to balance.
Bins pack_in_fewest_steps(const Problem& problem) {
  Index low = lower_bound_of_steps(problem);
  if (std::optional<Bins> bins = pack(problem, low, kTries)) return std::move(*bins);
  Bins best = first_fit(problem);
  const Index enough = static_cast<Index>(best.size()) / problem.ranks;
  if (enough == low) return best;
  for (Index high = enough, steps = high - 1; low <= high; steps = (low + high) / 2) {
    const Index tries = steps < enough ? tries_for_a_step(problem) : kTries;
    if (std::optional<Bins> bins = pack(problem, steps, tries)) {
      best = std::move(*bins), high = steps - 1;
    } else {
      low = steps + 1;
    }
  }
  return best;
}

}  // namespace

Plan plan_batches(const std::vector<Weight>& items, Index max_tokens, Index ranks) {
  if (items.empty()) return {0, {}, 1};
  std::vector<std::pair<Index, Index>> order;
  for (const Weight& item : items) order.emplace_back(-item.tokens, order.size());
  std::sort(order.begin(), order.end());
  Problem problem{{}, max_tokens, ranks};
  for (const auto& entry : order) problem.items.push_back(items[entry.second]);
  const Weight total = total_of(problem);
  problem.max_tokens = std::clamp<Index>(total.tokens, 1, max_tokens);  // so that none overflows

  Bins bins = pack_in_fewest_steps(problem);
  const double perfect = total.cost / static_cast<double>(ranks);
  if (ranks > 1 && problem.count() > kFewItems) {
    balance(problem, bins, perfect, kTries);
  }
  weigh(problem, bins);  // exchanges leave rounding errors in the costs
  sort_by_cost(bins);

  const Index steps = static_cast<Index>(bins.size()) / ranks;
  const double time = total_time(bins, ranks);
  const double efficiency = ranks > 1 && time > perfect ? perfect / time : 1;
  Plan plan{steps, std::vector<Index>(items.size()), efficiency};
  for (Index at = 0; at < steps * ranks; ++at) {
    // Dealt back and forth, so that the ranks' totals are close too.
    const Index step = at / ranks, rank = step % 2 ? ranks - 1 - at % ranks : at % ranks;
    for (const Index item : bins[at].items) plan.batches[order[item].second] = rank * steps + step;
  }
  return plan;
}

}  // namespace rk
