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


def jsd(logits, ref_logits, mix, temperature):
    log_p, log_q = ((x / temperature).log_softmax(-1).clamp(min=-700) for x in (logits, ref_logits))
    log_m = ((1 - mix) * log_p.exp() + mix * log_q.exp()).log()
    return (mix * log_q.exp() * (log_q - log_m) + (1 - mix) * log_p.exp() * (log_p - log_m)).sum(-1)


def listed_log_probs(logits, ids, temperature, support=None):
    if support is not None:
        allowed = (support[..., None] == torch.arange(logits.shape[-1])).any(-2)
        logits = logits.masked_fill(~allowed, -torch.inf)
    log_p = (logits / temperature).log_softmax(-1)
    return log_p.gather(-1, ids.clamp(min=0)).masked_fill(ids < 0, 0)


def with_tail(log_probs):
    left = 1 - log_probs.exp().sum(-1, keepdim=True)
    return torch.cat([log_probs, left.clamp(min=1e-7).log()], -1)


def full_logits(head):
    """In float64, of a Head or of logits."""
    if isinstance(head, torch.Tensor):
        return head.double()
    logits = head.hidden.double() @ head.weight.double().T
    logits = head.scale * (logits if head.bias is None else logits + head.bias.double())
    return head.softcap * (logits / head.softcap).tanh() if head.softcap else logits
