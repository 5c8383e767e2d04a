// Compiled once per instruction set; RK_TABLE names the one symbol that each build exports.
#include "kernels/table.h"

#include "kernels/advantages.h"
#include "kernels/kl.h"
#include "kernels/logits.h"
#include "kernels/losses.h"
#include "kernels/moments.h"
#include "kernels/policy_loss.h"
#include "kernels/sequences.h"
#include "kernels/shaping.h"

namespace rk {
namespace {

template <class T>
constexpr Kernels kernels_for() {
  Kernels kernels{};
  kernels.token_kl = token_kl<T>;
  kernels.sequence_kl = sequence_kl<T>;
  kernels.kl_backward = kl_backward<T>;
  kernels.token_rewards = token_rewards<T>;
  kernels.sequence_lengths = sequence_lengths;
  kernels.sequence_sum = sequence_sum<T>;
  kernels.to_tokens = to_tokens<T>;
  kernels.moments = moments<T>;
  kernels.whiten = whiten<T>;
  kernels.gae = gae<T>;
  kernels.discounted_returns = discounted_returns<T>;
  kernels.ppo_advantages = ppo_advantages<T>;
  kernels.scale_gradient = scale_gradient<T>;
  kernels.policy_loss = policy_loss<T>;
  kernels.value_loss = value_loss<T>;
  kernels.importance_weights = importance_weights<T>;
  kernels.log_probs_and_entropy = log_probs_and_entropy<T>;
  kernels.log_probs_and_entropy_backward = log_probs_and_entropy_backward<T>;
  kernels.exact_kl = exact_kl<T>;
  kernels.exact_kl_backward = exact_kl_backward<T>;
  return kernels;
}

}  // namespace

extern const Table RK_TABLE;
const Table RK_TABLE = {kernels_for<float>(), kernels_for<double>(), decode<double>, encode<double>,
                        merge_moments};

}  // namespace rk
