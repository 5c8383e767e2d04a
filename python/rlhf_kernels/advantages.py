"""Returns and advantages along a response. Masked tokens are skipped: a hole neither discounts nor
pays. Nothing here whitens.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from rlhf_kernels import _core
from rlhf_kernels._arrays.call import run
from rlhf_kernels._arrays.opaque import opaque
from rlhf_kernels._arrays.options import ESTIMATORS, choice, number, penalty
from rlhf_kernels._arrays.types import Array, Estimator, Responses, Tokens


class GAE(NamedTuple):
    advantages: Array
    returns: Array


class PPOAdvantages(NamedTuple):
    advantages: Array
    returns: Array
    kl: Array


@opaque
def gae(
    token_rewards: Tokens,
    values: Tokens,
    *,
    gamma: float = 1.0,
    lam: float | Responses = 1.0,
    mask: Tokens | None = None,
    bootstrap: float | Responses | None = None,
) -> GAE:
    """Generalised advantage estimation (Schulman et al., 2015), per token.

    A[t] = r[t] + gamma * V[t + 1] - V[t] + gamma * lam * A[t + 1], and returns = A + V.

    Args:
        lam: From 0 to 1, like gamma; one number, or one a response.
        bootstrap: Each response's value after its last token; 0 by default.

    Examples:
        >>> gae([[0.0, 1.0]], [[0.5, 0.25]], lam=0.5).advantages.tolist()
        [[0.125, 0.75]]
    """
    gamma = number("gamma", gamma, 0.0, 1.0)
    data = {"token_rewards": token_rewards, "values": values, "mask": mask}
    return GAE(*run(_core.gae, data | _discounting(lam, bootstrap), gamma=gamma))


@opaque
def discounted_returns(
    token_rewards: Tokens,
    *,
    gamma: float = 1.0,
    mask: Tokens | None = None,
    bootstrap: float | Responses | None = None,
) -> Array:
    """The reward to go, per token: G[t] = r[t] + gamma * G[t + 1].

    Args:
        bootstrap: Each response's return after its last token, if it was cut short; 0 by default.

    Examples:
        >>> discounted_returns([[0.0, 0.0, 1.0]], gamma=0.5).tolist()
        [[0.25, 0.5, 1.0]]
    """
    data = {"token_rewards": token_rewards, "mask": mask, "bootstrap": _or_zero(bootstrap)}
    return run(_core.discounted_returns, data, gamma=number("gamma", gamma, 0.0, 1.0))[0]


@opaque
def ppo_advantages(
    rewards: Responses | Tokens,
    log_probs: Tokens,
    ref_log_probs: Tokens | None,
    *,
    beta: float,
    values: Tokens | None = None,
    gamma: float = 1.0,
    lam: float | Responses = 1.0,
    mask: Tokens | None = None,
    estimator: Estimator = "k1",
    bootstrap: float | Responses | None = None,
) -> PPOAdvantages:
    """PPO's advantages and returns with the KL penalty inside, and each response's KL.

    With `values` they are per token: `token_rewards`, then `gae`, in one pass. Without, they are
    per response: returns = reward - beta * KL, and advantages = returns - the mean reward.

    Examples:
        >>> ppo_advantages([3.0, 1.0], [[-1.0], [-1.0]], [[-1.5], [-1.0]], beta=0.5).advantages
        array([ 0.75, -1.  ])
    """
    beta, rule = penalty(beta, ref_log_probs), choice("estimator", estimator, ESTIMATORS)
    gamma = number("gamma", gamma, 0.0, 1.0)
    data = {
        "rewards": rewards,
        "log_probs": log_probs,
        "ref_log_probs": ref_log_probs,
        "mask": mask,
    }
    if values is not None:
        data |= {"values": values, **_discounting(lam, bootstrap)}
        return PPOAdvantages(
            *run(_core.ppo_advantages, data, beta=beta, estimator=rule, gamma=gamma)
        )
    per_response_lam = isinstance(lam, (list, tuple)) or getattr(lam, "ndim", 0) > 0
    if bootstrap is not None or gamma != 1 or per_response_lam or number("lam", lam) != 1:
        raise ValueError("bootstrap, and gamma or lam other than 1, need values, got None")
    return PPOAdvantages(
        *run(_core.shape_rewards, data, beta=beta, estimator=rule, advantages=True)
    )


def _discounting(lam: float | Responses, bootstrap: float | Responses | None) -> dict[str, Any]:
    return {"lam": lam, "bootstrap": _or_zero(bootstrap)}


def _or_zero(bootstrap: float | Responses | None) -> float | Responses:
    return 0.0 if bootstrap is None else bootstrap
