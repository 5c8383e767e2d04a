"""The differentiable functions as plain torch, for autograd to differentiate."""

import torch

import rlhf_kernels as rk


def estimate(d, estimator):
    u = (-d).clamp(max=20)
    return {"k1": d, "k2": d * d / 2, "k3": u.expm1() - u, "abs": d.abs()}[estimator]


def reduce(terms, mask, reduction):
    sums, lengths = (terms * mask).sum(1), mask.sum(1)
    if reduction == "token_mean":
        return sums.sum() / lengths.sum()
    return (sums / lengths.clamp(min=1)).sum() / (lengths > 0).sum()


def objective_terms(objective, log_probs, old, advantages, mask):
    log_ratio = log_probs - old
    if isinstance(objective, rk.GMPO):
        log_ratio = torch.where(advantages > 0, log_ratio.clamp(max=objective.high), log_ratio)
        log_ratio = torch.where(advantages < 0, log_ratio.clamp(min=-objective.low), log_ratio)
    if isinstance(objective, (rk.GSPO, rk.GMPO)):
        mean = (log_ratio * mask).sum(1, keepdim=True) / mask.sum(1, keepdim=True).clamp(min=1)
        log_ratio = mean.detach() + log_ratio - log_ratio.detach()
    ratio = log_ratio.clamp(max=20).exp()
    if isinstance(objective, rk.GMPO):
        return -advantages * ratio
    if isinstance(objective, rk.SAPO):
        tau = torch.full_like(ratio, objective.tau_neg).masked_fill(
            advantages > 0, objective.tau_pos
        )
        return -advantages * 4 / tau * torch.sigmoid(tau * (ratio - 1))
    if isinstance(objective, rk.DPPO):
        moved = log_probs.exp() - old.exp()
        trusted = torch.where(advantages > 0, moved <= objective.high, moved >= -objective.low)
        return -advantages * ratio.clamp(max=objective.cap).detach() * log_probs * trusted
    held = ratio.clamp(1 - objective.low, 1 + objective.high)
    if isinstance(objective, rk.CISPO):
        return -held.detach() * advantages * log_probs
    terms = -torch.minimum(ratio * advantages, held * advantages)
    if getattr(objective, "dual", None):
        terms = torch.where(
            advantages < 0, torch.minimum(terms, -objective.dual * advantages), terms
        )
    return terms


def log_probs_and_entropy(logits, tokens, temperature):
    log_p = (logits / temperature).log_softmax(-1)
    finite = log_p.masked_fill(log_p.isinf(), 0)
    return log_p.gather(-1, tokens[..., None])[..., 0], -(log_p.exp() * finite).sum(-1)


def exact_kl(logits, ref_logits, temperature):
    log_p, log_q = ((x / temperature).log_softmax(-1) for x in (logits, ref_logits))
    return (log_p.exp() * (log_p - log_q).masked_fill(log_p.isinf(), 0)).sum(-1)
