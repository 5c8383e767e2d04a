"""What trainers write in Python, NumPy and torch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor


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
    _, group = np.unique(labels, return_inverse=True)
    size = np.bincount(group)
    centred = rewards - (np.bincount(group, rewards) / size)[group]
    return centred / (np.sqrt(np.bincount(group, centred**2) / (size - 1)) + 1e-6)[group]


def padded_k1(policy: Tensor, ref: Tensor, mask: Tensor) -> Tensor:
    return ((policy - ref) * mask).sum(1)


def policy_loss(policy: Tensor, old: Tensor, ref: Tensor, advantages: Tensor) -> Tensor:
    """Packed, with the advantages already spread over the tokens."""
    ratio, u = (policy - old).exp(), ref - policy
    objective = torch.minimum(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages)
    return (0.04 * (u.exp() - 1 - u) - objective).mean()


def log_probs_and_entropy(logits: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
    log_p = logits.log_softmax(-1)
    return log_p.gather(-1, tokens[:, None])[:, 0], -(log_p.exp() * log_p).sum(-1)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    torch.compiler.reset()  # generated code keeps the thread count that it was made with
    return torch.compile(function, dynamic=False)
