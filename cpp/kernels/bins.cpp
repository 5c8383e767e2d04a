#include "kernels/bins.h"

#include <algorithm>
#include <cmath>
#include <queue>

namespace rk {
namespace {

// Each item goes into a bin in use or into the next one, so that no partition is seen twice.
struct Search {
  const Problem& problem;
  Bins bins;
  std::optional<Bins> best = {};
  double best_time = INFINITY;

  void place(Index item, Index in_use) {
    const double time = total_time(bins, problem.ranks);  // later items can only add to it
    if (time >= best_time) return;
    if (item == problem.count()) {
      best = bins, best_time = time;
      return;
    }
    const auto count = static_cast<Index>(bins.size());
    const Index first = problem.count() - item <= count - in_use ? in_use : 0;
    for (Index at = std::min(in_use, count - 1); at >= first; --at) {
      const Weight before = bins[at].weight;
      if (before.tokens + problem.items[item].tokens > problem.max_tokens) continue;
      bins[at].add(problem, item);
      place(item + 1, std::max(in_use, at + 1));
      bins[at].items.pop_back();
      bins[at].weight = before;
    }
  }
};

}  // namespace

double total_time(const Bins& bins, Index ranks) {
  std::vector<double> costs;
  costs.reserve(bins.size());
  for (const Bin& bin : bins) costs.push_back(bin.weight.cost);
  std::sort(costs.rbegin(), costs.rend());
  double time = 0;
  for (std::size_t at = 0; at < costs.size(); at += ranks) time += costs[at];
  return time;
}

void sort_by_cost(Bins& bins) {
  std::stable_sort(bins.begin(), bins.end(),
                   [](const Bin& a, const Bin& b) { return a.weight.cost > b.weight.cost; });
}

Bins first_fit(const Problem& problem) {
  // A binary tree over the bins, in which a node has the most room of any bin below it.
  Index leaves = 1;
  while (leaves < problem.count()) leaves *= 2;
  std::vector<Index> room(2 * leaves, problem.max_tokens), homes;
  for (const Weight item : problem.items) {
    Index node = 1;
    while (node < leaves) node = 2 * node + (room[2 * node] < item.tokens);
    homes.push_back(node - leaves);
    room[node] -= item.tokens;
    for (Index most = room[node]; node > 1; node /= 2) {
      room[node / 2] = most = std::max(most, room[node ^ 1]);
    }
  }

  Index in_use = *std::max_element(homes.begin(), homes.end()) + 1;
  Bins bins((in_use + problem.ranks - 1) / problem.ranks * problem.ranks);
  // The bins that only complete the last step each take an item that is not alone.
  for (Index item = 0; item < problem.count(); ++item) {
    const bool moves = in_use < static_cast<Index>(bins.size()) && !bins[homes[item]].items.empty();
    bins[moves ? in_use++ : homes[item]].add(problem, item);
  }
  return bins;
}

Bins cheapest_fit(const Problem& problem, Index count) {
  Bins bins(count);
  // Items only get shorter, so a bin without room waits until they fit it again.
  using Entry = std::pair<double, Index>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> by_cost, waiting_by_tokens;
  for (Index item = 0; item < problem.count(); ++item) {
    const Index most = problem.max_tokens - problem.items[item].tokens;
    for (; !waiting_by_tokens.empty() && waiting_by_tokens.top().first <= most;
         waiting_by_tokens.pop()) {
      const Index at = waiting_by_tokens.top().second;
      by_cost.emplace(bins[at].weight.cost, at);
    }
    Index at = item;
    if (item >= count) {
      auto& from = by_cost.empty() ? waiting_by_tokens : by_cost;
      at = from.top().second;
      from.pop();
    }
    bins[at].add(problem, item);
    if (bins[at].weight.tokens <= most) {
      by_cost.emplace(bins[at].weight.cost, at);
    } else {
      waiting_by_tokens.emplace(bins[at].weight.tokens, at);
    }
  }
  return bins;
}

std::optional<Bins> search_all(const Problem& problem, Index count) {
  Search search{problem, Bins(std::min(count, problem.count()))};
  search.place(0, 0);
  if (search.best) search.best->resize(count);
  return search.best;
}

}  // namespace rk
