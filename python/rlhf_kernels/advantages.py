"""Returns and advantages along a response. Masked tokens are skipped: a hole neither discounts nor
pays. Nothing here whitens.
"""

from __future__ import annotations

from typing import Any, Generic, SupportsFloat, overload

from rlhf_kernels import _core
from rlhf_kernels._call.options import ESTIMATORS, choice, number, penalty
from rlhf_kernels._call.run import run
from rlhf_kernels._torch.opaque import opaque
from rlhf_kernels._typing import (
    A,
    Array,
    Estimator,
    NamedTuple,
    Padded,
    Responses,
    Rows,
    T_co,
    Tokens,
    U_co,
)
from rlhf_kernels.kl import _shaping_data
from rlhf_kernels.ragged import Ragged


class GAE(NamedTuple, Generic[T_co]):
    """What `gae` returns.

    Attributes:
        advantages: Per token, not whitened.
        returns: advantages + values: the critic's targets.
    """

    advantages: T_co
    returns: T_co


class PPOAdvantages(NamedTuple, Generic[T_co, U_co]):
    """What `ppo_advantages` returns.

    Attributes:
        advantages: Per token with `values`, else per response; not whitened.
        returns: The critic's targets with `values`, else reward - beta * KL per response.
        kl: Each response's KL, before it is multiplied by beta.
    """

    advantages: T_co
    returns: T_co
    kl: U_co


@overload
def gae(
    token_rewards: Padded[A], values: Tokens[A], *, gamma: float = 1.0,
    lam: float | Responses[A] = 1.0, mask: Tokens[A] | None = None,
    bootstrap: float | Responses[A] | None = None,
) -> GAE[A]: ...  # fmt: skip
@overload
def gae(
    token_rewards: Rows[A], values: Tokens[A], *, gamma: float = 1.0,
    lam: float | Responses[A] = 1.0, mask: Tokens[A] | None = None,
    bootstrap: float | Responses[A] | None = None,
) -> GAE[Ragged[A]]: ...  # fmt: skip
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
    """Generalised advantage estimation (Schulman et al., https://arxiv.org/abs/1506.02438).

    A[t] = r[t] + gamma * V[t + 1] - V[t] + gamma * lam * A[t + 1], and returns = A + V.

    Args:
        token_rewards: The reward at each token.
        values: The critic's value of the state before each token.
        gamma: The discount per token, from 0 to 1.
        lam: From 0, for one-step errors, to 1, for whole returns. One number, or one per response.
        mask: 1 where a token counts, in the data's layout. The others are skipped.
        bootstrap: The value after the last token: one number, or one per response; 0 by default.

    Returns:
        `advantages` and `returns`, in the layout of `token_rewards`.

    Examples:
        >>> gae([[0.0, 1.0]], [[0.5, 0.25]], lam=0.5).advantages.tolist()
        [[0.125, 0.75]]
    """
    gamma = number("gamma", gamma, 0.0, 1.0)
    data = {"token_rewards": token_rewards, "values": values, "mask": mask}
    return GAE(*run(_core.gae, data | _discounting(lam, bootstrap), gamma=gamma))


@overload
def discounted_returns(
    token_rewards: Padded[A], *, gamma: float = 1.0, mask: Tokens[A] | None = None,
    bootstrap: float | Responses[A] | None = None,
) -> A: ...  # fmt: skip
@overload
def discounted_returns(
    token_rewards: Rows[A], *, gamma: float = 1.0, mask: Tokens[A] | None = None,
    bootstrap: float | Responses[A] | None = None,
) -> Ragged[A]: ...  # fmt: skip
@opaque
def discounted_returns(
    token_rewards: Tokens,
    *,
    gamma: float = 1.0,
    mask: Tokens | None = None,
    bootstrap: float | Responses | None = None,
) -> Array:
    """The reward to go: G[t] = r[t] + gamma * G[t + 1].

    Args:
        token_rewards: The reward at each token.
        gamma: The discount per token, from 0 to 1.
        mask: 1 where a token counts, in the data's layout. The others are skipped.
        bootstrap: The return after the last token of a response that was cut short: one number, or
            one per response; 0 by default.

    Returns:
        The returns, in the layout of `token_rewards`.

    Examples:
        >>> discounted_returns([[0.0, 0.0, 1.0]], gamma=0.5).tolist()
        [[0.25, 0.5, 1.0]]
    """
    data = {"token_rewards": token_rewards, "mask": mask, "bootstrap": _or_zero(bootstrap)}
    return run(_core.discounted_returns, data, gamma=number("gamma", gamma, 0.0, 1.0))[0]


@overload
def ppo_advantages(
    rewards: Responses[A] | Tokens[A], log_probs: Padded[A], ref_log_probs: Tokens[A] | None, *,
    beta: SupportsFloat, values: Tokens[A] | None = None, gamma: float = 1.0,
    lam: float | Responses[A] = 1.0, mask: Tokens[A] | None = None, estimator: Estimator = "k1",
    bootstrap: float | Responses[A] | None = None,
) -> PPOAdvantages[A, A]: ...  # fmt: skip
@overload
def ppo_advantages(
    rewards: Responses[A] | Tokens[A], log_probs: Rows[A], ref_log_probs: Tokens[A] | None, *,
    beta: SupportsFloat, values: None = None, gamma: float = 1.0, lam: float | Responses[A] = 1.0,
    mask: Tokens[A] | None = None, estimator: Estimator = "k1",
    bootstrap: float | Responses[A] | None = None,
) -> PPOAdvantages[A, A]: ...  # fmt: skip
@overload
def ppo_advantages(
    rewards: Responses[A] | Tokens[A], log_probs: Rows[A], ref_log_probs: Tokens[A] | None, *,
    beta: SupportsFloat, values: Tokens[A], gamma: float = 1.0, lam: float | Responses[A] = 1.0,
    mask: Tokens[A] | None = None, estimator: Estimator = "k1",
    bootstrap: float | Responses[A] | None = None,
) -> PPOAdvantages[Ragged[A], A]: ...  # fmt: skip
@opaque
def ppo_advantages(
    rewards: Responses | Tokens,
    log_probs: Tokens,
    ref_log_probs: Tokens | None,
    *,
    beta: SupportsFloat,
    values: Tokens | None = None,
    gamma: float = 1.0,
    lam: float | Responses = 1.0,
    mask: Tokens | None = None,
    estimator: Estimator = "k1",
    bootstrap: float | Responses | None = None,
) -> PPOAdvantages:
    """PPO's advantages and returns, with the KL penalty inside (https://arxiv.org/abs/1707.06347).

    With `values` they are per token: `token_rewards`, then `gae`, in one pass. Without, they are
    per response: returns = reward - beta * KL, and advantages = returns - the mean reward.

    Args:
        rewards: One per response or, with `values`, one per token.
        log_probs: The policy's log-probability of each sampled token.
        ref_log_probs: The reference model's, for the same tokens. It may be None at beta 0.
        beta: The KL coefficient, at least 0.
        values: The critic's value of the state before each token.
        gamma: As in `gae`. Other than 1, it needs `values`.
        lam: As in `gae`. Other than 1, it needs `values`.
        mask: 1 where a token counts, in the data's layout. By default all count.
        estimator: "k1", "k2", "k3" or "abs", as in `token_kl`.
        bootstrap: As in `gae`. It needs `values`.

    Returns:
        `advantages`, `returns`, and each response's `kl`.

    Examples:
        >>> ppo_advantages([3.0, 1.0], [[-1.0], [-1.0]], [[-1.5], [-1.0]], beta=0.5).advantages
        array([ 0.75, -1.  ])
    """
    beta, rule = penalty(beta, ref_log_probs), choice("estimator", estimator, ESTIMATORS)
    gamma = number("gamma", gamma, 0.0, 1.0)
    data = _shaping_data(rewards, log_probs, ref_log_probs, mask)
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
