// The kernels' signatures. Each instruction set exports one Table and nothing else.
#pragma once

#include "core/types.h"

namespace rk {

enum class Estimator { kK1, kK2, kK3, kAbs };

struct KlTerm {
  Column log_probs, ref_log_probs;
  Estimator estimator;
};

struct Shaping {
  Column rewards;  // per response or per token
  KlTerm kl;
  double beta;
};

struct Discounting {
  double gamma;
  Column lam, bootstrap;  // per response
};

struct Moments {
  double count, mean, m2;
};

enum class ObjectiveKind { kPpoClip, kGspo, kCispo, kSapo };

struct Objective {
  ObjectiveKind kind;
  double low, high, dual;  // dual is infinite if unused
  double tau_pos, tau_neg;
};

// A token's share of a loss is 1 / denominator, or 1 / (denominator * its row's length).
struct Reduction {
  double denominator;
  const Index* lengths;  // null for the former
};

struct PolicyInputs {
  Column log_probs, old_log_probs, advantages;
  Column weights, ref_log_probs;  // may be absent
  Column mean_log_ratio;          // per response, for GSPO
  Objective objective;
  Estimator estimator;
  double beta;
  bool unbiased_kl;
};

// The loss is reduced; the rest are plain sums over valid tokens.
struct LossTotals {
  double loss, tokens, clipped, approx_kl, kl;
};

struct WeightLimits {
  double low, high, cap;
};

// log softmax(x)[j] = (x[j] - peak) / temperature - log_sum
struct Normaliser {
  double peak, log_sum;
};

// What a backward pass needs from the forward pass, for one row of logits.
struct EntropyRow {
  Normaliser normaliser;
  double log_prob, entropy;
};

struct KlRow {
  Normaliser policy, reference;
  double kl;
};

// One precision's kernels: float64 if any per-token input needs it, else float32.
struct Kernels {
  // kl.h
  void (*token_kl)(const Rows&, KlTerm, Output kl);
  void (*sequence_kl)(const Rows&, KlTerm, Output kl);
  void (*kl_backward)(const Rows&, KlTerm, Column upstream, Output grad, Output ref_grad);
  // shaping.h
  void (*token_rewards)(const Rows&, Shaping, double max_kl, Output shaped, Output kl);
  // sequences.h
  void (*sequence_lengths)(const Rows&, Index* lengths);
  void (*sequence_sum)(const Rows&, Column x, Output sums);
  void (*to_tokens)(const Rows&, Column per_response, Output tokens);
  // moments.h
  Moments (*moments)(const Rows&, Column x);
  void (*whiten)(const Rows&, Column x, double mean, double scale, Output whitened);
  // advantages.h
  void (*gae)(const Rows&, Column rewards, Column values, Discounting, Output advantages,
              Output returns);
  void (*discounted_returns)(const Rows&, Column rewards, double gamma, Output returns);
  void (*ppo_advantages)(const Rows&, Shaping, Column values, Discounting, Output advantages,
                         Output returns, Output kl);
  // reduction.h
  void (*scale_gradient)(const Rows&, Column grad, double upstream, Output scaled);
  // policy_loss.h
  LossTotals (*policy_loss)(const Rows&, const PolicyInputs&, Reduction, Output grad);
  // losses.h
  LossTotals (*value_loss)(const Rows&, Column values, Column old_values, Column returns,
                           double clip, Reduction, Output grad);
  void (*importance_weights)(const Rows&, Column log_probs, Column rollout_log_probs,
                             bool per_sequence, WeightLimits, Output weights);
  // logits.h
  void (*log_probs_and_entropy)(const Positions&, Logits, const Index* tokens, EntropyRow* rows);
  void (*log_probs_and_entropy_backward)(const Positions&, Logits, const Index* tokens,
                                         const EntropyRow* rows, const double* log_prob_upstream,
                                         const double* entropy_upstream, Output grad);
  void (*exact_kl)(const Positions&, Logits, Logits ref, KlRow* rows);
  void (*exact_kl_backward)(const Positions&, Logits, Logits ref, const KlRow* rows,
                            const double* upstream, Output grad, Output ref_grad);
};

struct Table {
  Kernels float32, float64;
  void (*decode)(Dtype, const char* from, Index count, double* to);
  void (*encode)(Dtype, const double* from, Index count, char* to);
  Moments (*merge_moments)(Moments, Moments);
};

}  // namespace rk
