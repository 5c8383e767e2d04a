// A local search on a plan's bins. A bin's slack is how long it would wait for the costliest of its
// step. An exchange brings the slacks of two bins closer together, so no step ever gets longer.
#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "kernels/bins.h"

namespace rk {
namespace {

// Every subset of a few random items of a bin. Bit i of a subset is the i-th item from its end.
struct Offers {
  static constexpr std::size_t kMostItems = 5;
  std::size_t bin_size;
  int count = 1;
  Weight weights[1 << kMostItems];

  Offers(const Problem& problem, Bin& bin, std::minstd_rand& random) : bin_size(bin.items.size()) {
    for (std::size_t bit = 0; bit < std::min(bin_size, kMostItems); ++bit, count *= 2) {
      Index& item = bin.items[bin_size - 1 - bit];
      std::swap(item, bin.items[random() % (bin_size - bit)]);
      for (int at = 0; at < count; ++at) weights[count + at] = weights[at] + problem.items[item];
    }
  }

  bool is_whole_bin(int subset) const { return subset + 1 == count && bin_size <= kMostItems; }

  void hand_over(int subset, Bin& from, Bin& to) const {
    for (int bit = 0; subset >> bit; ++bit) {
      if (!(subset >> bit & 1)) continue;
      const auto item = from.items.begin() + (bin_size - 1 - bit);
      to.items.push_back(*item);
      from.items.erase(item);
    }
    from.weight = from.weight - weights[subset], to.weight = to.weight + weights[subset];
  }
};

// Moves as nearly `wanted` of the giver's cost as it can, and up to twice that. Twice only swaps
// their slacks, but among equal lengths that may be the one way on.
void exchange(const Problem& problem, Bin& giver, Bin& taker, double wanted,
              std::minstd_rand& random) {
  const Offers given(problem, giver, random), taken(problem, taker, random);
  const Index fewest = giver.weight.tokens - problem.max_tokens;
  const Index most = problem.max_tokens - taker.weight.tokens;
  double least_miss = wanted;
  int give = 0, take = 0;
  for (int a = 1; a < given.count; ++a) {
    const double ideal = given.weights[a].cost - wanted * (1 + 1e-9);
    for (int b = given.is_whole_bin(a) ? 1 : 0; b < taken.count; ++b) {
      const double miss = std::abs(taken.weights[b].cost - ideal);
      if (__builtin_expect(miss >= least_miss, true)) continue;
      const Index tokens = given.weights[a].tokens - taken.weights[b].tokens;
      if (fewest <= tokens && tokens <= most) least_miss = miss, give = a, take = b;
    }
  }
  given.hand_over(give, giver, taker);
  taken.hand_over(take, taker, giver);
}

// One round of exchanges between bins that are sorted by cost. Returns the number of tries.
Index even_out(const Problem& problem, Bins& bins, std::minstd_rand& random) {
  const auto count = static_cast<Index>(bins.size());
  std::vector<double> limits(count);  // the cost of each bin's step, as the round began
  std::vector<std::pair<double, Index>> by_slack(count);
  const auto slack = [&](Index at) { return limits[at] - bins[at].weight.cost; };
  for (Index at = 0; at < count; ++at) {
    limits[at] = bins[at - at % problem.ranks].weight.cost;
    by_slack[at] = {slack(at), at};
  }
  std::sort(by_slack.begin(), by_slack.end());
  // The tightest bins give, at least one for each step. Those with much slack mostly take, but not
  // always: they may be full of cheap tokens.
  const Index givers = std::max(count / 4 + 1, count / problem.ranks);
  for (Index turn = 0; turn < givers; ++turn) {
    const Index reach = random() % count + 1;
    const Index giver = by_slack[turn].second;
    const Index taker = by_slack[count - 1 - random() % reach].second;
    const double wanted = (slack(taker) - slack(giver)) / 2;
    if (wanted > 0) exchange(problem, bins[giver], bins[taker], wanted, random);
  }
  return givers;
}

// Leaves a local optimum, by a few exchanges of any size.
void shake(const Problem& problem, Bins& bins, std::minstd_rand& random) {
  for (int turn = 0; turn < 8; ++turn) {
    Bin& giver = bins[random() % bins.size()];
    Bin& taker = bins[random() % bins.size()];
    const double wanted = giver.weight.cost * static_cast<double>(random() % 16 + 1) / 32;
    if (&giver != &taker) exchange(problem, giver, taker, wanted, random);
  }
}

}  // namespace

void balance(const Problem& problem, Bins& bins, double goal, Index tries) {
  if (problem.items.size() <= bins.size()) return;
  std::minstd_rand random;
  // Tries without a gain. A small plan is soon stuck, and a large one runs out of tries first.
  const Index patience = problem.count() * problem.count() / 64;
  Bins best;
  for (double best_time = INFINITY;; shake(problem, bins, random)) {
    double time = INFINITY;
    for (Index last_gain = tries;; tries -= even_out(problem, bins, random)) {
      sort_by_cost(bins);
      const double before = std::exchange(time, total_time(bins, problem.ranks));
      if (time < before) last_gain = tries;
      if (time <= goal || tries <= 0 || last_gain - tries > patience) break;
    }
    if (time < best_time) best = bins, best_time = time;
    if (time <= goal || tries <= 0) break;
  }
  bins = std::move(best);
}

}  // namespace rk
