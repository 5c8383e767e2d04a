// Every kernel, with the names under which Python passes its inputs and options, in the order of
// its parameters. Outputs have no name unless they are IfWanted, and a struct of options names its
// own fields. From this list come each instruction set's table and the functions of `_core`.
#pragma once

#include "kernels/advantages.h"
#include "kernels/divergences.h"
#include "kernels/fingerprint.h"
#include "kernels/head.h"
#include "kernels/importance.h"
#include "kernels/kl.h"
#include "kernels/logits.h"
#include "kernels/losses.h"
#include "kernels/masks.h"
#include "kernels/mismatch.h"
#include "kernels/narrow_mask.h"
#include "kernels/policy_loss.h"
#include "kernels/sequences.h"
#include "kernels/shaping.h"
#include "kernels/whitening.h"

// clang-format off
#define RK_KERNELS(KERNEL) \
  KERNEL(token_kl, "log_probs", "ref_log_probs", "estimator") \
  KERNEL(sequence_kl, "log_probs", "ref_log_probs", "estimator") \
  KERNEL(kl_backward, "log_probs", "ref_log_probs", "upstream", "estimator", "grad", "ref_grad") \
  KERNEL(shape_rewards, "rewards", "log_probs", "ref_log_probs", "beta", "estimator", \
         "advantages") \
  KERNEL(token_rewards, "rewards", "log_probs", "ref_log_probs", "beta", "estimator", "max_kl") \
  KERNEL(overlong_penalty, "lengths", "limit", "buffer") \
  KERNEL(sequence_lengths, "like") \
  KERNEL(narrow_mask, "entries") \
  KERNEL(completion_mask, "tokens", "stop") \
  KERNEL(span_mask, "tokens", "start", "end", "inside") \
  KERNEL(sequence_sum, "x") \
  KERNEL(sequence_sum_backward, "upstream", "x") \
  KERNEL(to_tokens, "per_response", "like") \
  KERNEL(to_tokens_backward, "upstream") \
  KERNEL(moments, "x") \
  KERNEL(whiten, "x", "mean", "scale") \
  KERNEL(discounted_returns, "token_rewards", "bootstrap", "gamma") \
  KERNEL(gae, "token_rewards", "values", "lam", "bootstrap", "gamma") \
  KERNEL(ppo_advantages, "rewards", "log_probs", "ref_log_probs", "values", "lam", "bootstrap", \
         "beta", "estimator", "gamma") \
  KERNEL(policy_loss, "log_probs", "old_log_probs", "advantages", "weights", "ref_log_probs", \
         "objective") \
  KERNEL(value_loss, "values", "old_values", "returns", "clip") \
  KERNEL(bradley_terry_loss, "chosen", "rejected", "margin", "weights", "smoothing", \
         "denominator") \
  KERNEL(mean, "x") \
  KERNEL(mean_backward, "shares", "x", "upstream") \
  KERNEL(scale_gradient, "grad", "upstream") \
  KERNEL(token_weights, "log_probs", "rollout_log_probs") \
  KERNEL(sequence_weights, "log_probs", "rollout_log_probs", "level") \
  KERNEL(rejection_mask, "log_probs", "rollout_log_probs", "level", "veto_low", "veto_high") \
  KERNEL(mismatch, "log_probs", "rollout_log_probs") \
  KERNEL(softmax_sums, "logits", "state", "temperature") \
  KERNEL(softmax_backward, "logits", "state", "temperature") \
  KERNEL(logit_summary, "logits", "state", "first_id") \
  KERNEL(exact_kl_sums, "logits", "ref_logits", "state", "temperature") \
  KERNEL(exact_kl_backward, "logits", "ref_logits", "state", "temperature", "grad", "ref_grad") \
  KERNEL(jsd_sums, "logits", "ref_logits", "state", "temperature", "mix") \
  KERNEL(jsd_backward, "logits", "ref_logits", "state", "temperature", "mix", "grad", "ref_grad") \
  KERNEL(head_logits, "products", "bias", "scale", "softcap") \
  KERNEL(head_logits_backward, "upstream", "logits", "scale", "softcap") \
  KERNEL(fingerprint, "values", "state")
// clang-format on
