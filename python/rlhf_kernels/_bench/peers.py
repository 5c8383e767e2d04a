"""What trainers write in Python, NumPy and torch. `xp` is either library."""

from typing import Any

import numpy as np

BETA, LAM = 0.04, 0.95


def adaptive_kl(
    rewards: list[float],
    policy: list[list[float]],
    ref: list[list[float]],
    beta: float,
    target: float,
) -> dict[str, Any]:
    kls = []
    for row, ref_row in zip(policy, ref):  # noqa: B905 (the peer checks nothing)
        total = 0.0
        for a, b in zip(row, ref_row):  # noqa: B905
            total += a - b
        kls.append(total)
    mean = sum(kls) / len(kls)
    updated = beta * 1.5 if mean > 1.5 * target else beta / 1.5 if mean < target / 1.5 else beta
    return {
        "per_response_kl": [round(kl, 4) for kl in kls],
        "mean_kl": round(mean, 4),
        "shaped_rewards": [round(r - beta * kl, 4) for r, kl in zip(rewards, kls)],  # noqa: B905
        "updated_beta": round(updated, 4),
    }


def group_advantages(rewards: Any, labels: Any) -> Any:
    ids: dict[str, int] = {}  # faster than np.unique, which sorts the strings
    group = np.array([ids.setdefault(label, len(ids)) for label in labels])
    size = np.bincount(group)
    centred = rewards - (np.bincount(group, rewards) / size)[group]
    return centred / (np.sqrt(np.bincount(group, centred**2) / (size - 1)) + 1e-6)[group]


def padded_k1(policy: Any, ref: Any, mask: Any) -> Any:
    return ((policy - ref) * mask).sum(1)


def ppo(xp: Any, rewards: Any, policy: Any, ref: Any, values: Any, mask: Any) -> Any:
    """Right-padded, with gamma = 1. Only the recurrence is left in the loop over tokens."""
    kl, values = (policy - ref) * mask, values * mask
    advantages = -BETA * kl - values
    advantages[:, :-1] += values[:, 1:]
    advantages[xp.arange(len(mask)), mask.sum(1) - 1] += rewards
    columns = list(advantages.T)
    for column, following in zip(columns[-2::-1], columns[:0:-1], strict=True):
        column += LAM * following
    return advantages, advantages + values, kl.sum(1)


def torch_policy_terms(policy: Any, old: Any, ref: Any, advantages: Any) -> Any:
    ratio, u = (policy - old).exp(), ref - policy
    objective = (ratio * advantages).minimum(ratio.clamp(0.8, 1.2) * advantages)
    return BETA * (u.exp() - 1 - u) - objective


def torch_policy_loss(policy: Any, old: Any, ref: Any, advantages: Any) -> Any:
    """Packed, with the advantages already spread over the tokens."""
    return torch_policy_terms(policy, old, ref, advantages).mean()


def backward(loss: Any, leaf: Any) -> Any:
    """Return the loss and its gradient, and leave `leaf` ready for the next call."""
    loss.backward()
    grad, leaf.grad = leaf.grad, None
    return loss, grad


def numpy_policy_loss(policy: Any, old: Any, ref: Any, advantages: Any) -> Any:
    """`torch_policy_loss` and its gradient."""
    ratio, u = np.exp(policy - old), ref - policy
    plain, held, excess = ratio * advantages, ratio.clip(0.8, 1.2) * advantages, np.exp(u) - 1
    loss = (BETA * (excess - u) - np.minimum(plain, held)).mean()
    return loss, (-BETA * excess - plain * (plain <= held)) * (1 / len(policy))


def torch_log_probs_and_entropy(logits: Any, tokens: Any) -> tuple[Any, Any]:
    log_p = logits.log_softmax(-1)
    return log_p.gather(-1, tokens[:, None])[:, 0], -(log_p.exp() * log_p).sum(-1)


def numpy_log_probs_and_entropy(logits: Any, tokens: Any) -> tuple[Any, Any]:
    shifted = logits - logits.max(1, keepdims=True)
    weights = np.exp(shifted)
    total = weights.sum(1)
    entropy = np.log(total) - np.einsum("ij,ij->i", weights, shifted) / total
    return shifted[np.arange(len(tokens)), tokens] - np.log(total), entropy
