// Runs the kernels and the objective of docs/extending.md, which the test writes to snippets.h.
#include "batch.h"
#include "core/loop/fold.h"
#include "kernels/policy_loss.h"

using namespace rk;

#include "snippets.h"

int main() {
  Batch batch{{0, 2, 2, 3}};
  const std::vector<float> x{1, 2, 3};
  std::vector<float> energy(3);
  sequence_energy<float>(batch.rows(), tokens(x), {output(energy)});
  print("energy", energy);

  // One position's vocabulary, in two stretches.
  const float banned = -__builtin_inff();
  double allowed = 0;
  const std::vector<float> stretches[] = {{1, banned, 2}, {banned, banned, 0}};
  for (const auto& stretch : stretches) {
    const Rows position{1, nullptr, 3, {}, false, false, &batch.faults};
    count_allowed<float>(position, Logits{tokens(stretch)}, {&allowed, nullptr});
  }
  print("allowed", {static_cast<float>(allowed)});

  const std::vector<float> log_probs{-1, -1, -1}, old{-1, -3, -1}, advantages{1, 1, -1};
  std::vector<float> grad(3);
  PolicyMetrics metrics;
  const TokenShares shares(batch.rows(), {false, 1});
  const double loss =
      apply_objective<float>(batch.rows(), Truncated{2}, tokens(log_probs), tokens(old),
                             TokensOrResponses{tokens(advantages)}, TokensOrResponses{ones()}, {},
                             {}, shares, {output(grad)}, metrics);
  print("loss", {static_cast<float>(loss)});
  print("grad", grad);
  print("clip_fraction", {static_cast<float>(metrics.clip_fraction)});
  return batch.faults;
}
