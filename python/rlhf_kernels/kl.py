"""KL to the reference policy, and rewards shaped by it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, SupportsFloat, TypedDict, overload

from rlhf_kernels import _core
from rlhf_kernels._call.derivative import Backward, Derivative
from rlhf_kernels._call.options import ESTIMATORS, ceiling, choice, number, penalty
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
from rlhf_kernels.ragged import Ragged


class AdaptiveKLResult(TypedDict):
    """What `adaptive_kl_penalized_reward` returns: a dict of floats, rounded to four places.

    Attributes:
        per_response_kl: Each response's sum of log-ratios.
        mean_kl: Their mean.
        shaped_rewards: reward - beta * KL, with the beta that was passed.
        updated_beta: The beta for the next batch.
    """

    per_response_kl: list[float]
    mean_kl: float
    shaped_rewards: list[float]
    updated_beta: float


class ShapedRewards(NamedTuple, Generic[T_co, U_co]):
    """What `shape_rewards` and `token_rewards` return.

    Attributes:
        rewards: With the penalty taken off: per response from the first, per token from the second.
        kl: Each response's KL, before it is multiplied by beta.
    """

    rewards: T_co
    kl: U_co


@opaque
def adaptive_kl_penalized_reward(
    rewards: Responses,
    log_probs_policy: Tokens,
    log_probs_reference: Tokens,
    beta: SupportsFloat,
    kl_target: float,
    beta_update_factor: float = 1.5,
    *,
    mask: Tokens | None = None,
) -> AdaptiveKLResult:
    """Take beta * KL off each reward, and move beta towards a KL target.

    A response's KL is the sum of its log-ratios. Beta is multiplied by the factor if the mean KL is
    above 1.5 * target, and divided by it if below target / 1.5 (PPO,
    https://arxiv.org/abs/1707.06347). Only the outputs are rounded, to four places; in a training
    loop use a controller, whose beta is never rounded.

    Args:
        rewards: One per response; there must be at least one.
        log_probs_policy: The policy's log-probability of each sampled token.
        log_probs_reference: The reference model's, for the same tokens.
        beta: The coefficient that shapes these rewards, at least 0.
        kl_target: In nats per response, above 0.
        beta_update_factor: At least 1.
        mask: 1 where a token counts, in the data's layout. By default all count.

    Returns:
        A dict of `per_response_kl`, `mean_kl`, `shaped_rewards` and `updated_beta`, in Python
        floats.

    Examples:
        >>> adaptive_kl_penalized_reward([1.0], [[-1.0, -0.5]], [[-1.25, -1.0]], 0.2, 0.05)
        {'per_response_kl': [0.75], 'mean_kl': 0.75, 'shaped_rewards': [0.85], 'updated_beta': 0.3}
    """
    beta, target = number("beta", beta, 0.0), number("kl_target", kl_target, 0.0, above=True)
    factor = number("beta_update_factor", beta_update_factor, 1.0)
    result = None
    if mask is None:
        result = _core.adaptive_kl_of_lists(
            rewards, log_probs_policy, log_probs_reference, beta, target, factor
        )
    if result is None:
        data = {
            "rewards": rewards,
            "log_probs_policy": log_probs_policy,
            "log_probs_reference": log_probs_reference,
            "mask": mask,
        }
        result = run(_core.adaptive_kl, data, beta=beta, target=target, factor=factor)
    kl, mean, shaped, beta = result
    return {"per_response_kl": kl, "mean_kl": mean, "shaped_rewards": shaped, "updated_beta": beta}


@overload
def token_kl(
    log_probs: Padded[A], ref_log_probs: Tokens[A], *, mask: Tokens[A] | None = None,
    estimator: Estimator = "k1",
) -> A: ...  # fmt: skip
@overload
def token_kl(
    log_probs: Rows[A], ref_log_probs: Tokens[A], *, mask: Tokens[A] | None = None,
    estimator: Estimator = "k1",
) -> Ragged[A]: ...  # fmt: skip
@opaque
def token_kl(
    log_probs: Tokens,
    ref_log_probs: Tokens,
    *,
    mask: Tokens | None = None,
    estimator: Estimator = "k1",
) -> Array:
    """Estimate KL(policy || reference) at each token, in nats. Both arguments get gradients.

    The estimators are from Schulman, 2020: http://joschu.net/blog/kl-approx.html

    Args:
        log_probs: The policy's log-probability of each sampled token.
        ref_log_probs: The reference model's, for the same tokens.
        mask: 1 where a token counts, in the data's layout. By default all count.
        estimator: With d = log_probs - ref_log_probs, "k1" is d, "k2" is d^2 / 2, "abs" is |d|, and
            "k3" is e^u - 1 - u with u = min(-d, 20).

    Returns:
        The estimates, in the layout of `log_probs`; 0 where masked.

    Examples:
        >>> token_kl([[-1.0, -0.5], [-2.0]], [[-1.25, -1.0], [-1.5]], estimator="abs").tolist()
        [[0.25, 0.5], [0.5]]
    """
    data = {"log_probs": log_probs, "ref_log_probs": ref_log_probs, "mask": mask}
    rule = choice("estimator", estimator, ESTIMATORS)
    return run(_core.token_kl, data, _KL_DERIVATIVE, estimator=rule)[0]


@opaque
def sequence_kl(
    log_probs: Tokens[A],
    ref_log_probs: Tokens[A],
    *,
    mask: Tokens[A] | None = None,
    estimator: Estimator = "k1",
) -> A:
    """Sum `token_kl` over each response. Both arguments get gradients.

    Args:
        log_probs: The policy's log-probability of each sampled token.
        ref_log_probs: The reference model's, for the same tokens.
        mask: 1 where a token counts, in the data's layout. By default all count.
        estimator: "k1", "k2", "k3" or "abs", as in `token_kl`.

    Returns:
        One KL per response, in nats; 0 for an empty one.

    Examples:
        >>> sequence_kl([[-1.0, -0.5], [], [-2.0]], [[-1.25, -1.0], [], [-1.5]]).tolist()
        [0.75, 0.0, -0.5]
    """
    data = {"log_probs": log_probs, "ref_log_probs": ref_log_probs, "mask": mask}
    rule = choice("estimator", estimator, ESTIMATORS)
    kl: A = run(_core.sequence_kl, data, _KL_DERIVATIVE, estimator=rule)[0]
    return kl


def _kl_backward(back: Backward) -> Sequence[Any]:
    data = {**back.data, "upstream": back.upstream[0]}
    return run(
        _core.kl_backward, data, grad=back.wanted[0], ref_grad=back.wanted[1], **back.options
    )


_KL_DERIVATIVE = Derivative(
    _kl_backward, ("log_probs", "ref_log_probs"), copies=("log_probs", "ref_log_probs", "mask")
)


@opaque
def shape_rewards(
    rewards: Responses[A],
    log_probs: Tokens[A],
    ref_log_probs: Tokens[A] | None,
    *,
    beta: SupportsFloat,
    mask: Tokens[A] | None = None,
    estimator: Estimator = "k1",
) -> ShapedRewards[A, A]:
    """Take beta * KL off each response's reward (Ziegler et al., https://arxiv.org/abs/1909.08593).

    Args:
        rewards: One per response.
        log_probs: The policy's log-probability of each sampled token.
        ref_log_probs: The reference model's, for the same tokens. It may be None at beta 0. The KL
            is then 0.
        beta: The KL coefficient, at least 0.
        mask: 1 where a token counts, in the data's layout. By default all count.
        estimator: "k1", "k2", "k3" or "abs", as in `token_kl`.

    Returns:
        `rewards` and `kl`, both per response.

    Examples:
        >>> shape_rewards([1.0], [[-1.0, -0.5]], [[-1.25, -1.0]], beta=0.5)
        ShapedRewards(rewards=array([0.625]), kl=array([0.75]))
    """
    beta, rule = penalty(beta, ref_log_probs), choice("estimator", estimator, ESTIMATORS)
    data = _shaping_data(rewards, log_probs, ref_log_probs, mask)
    _, shaped, kl = run(_core.shape_rewards, data, beta=beta, estimator=rule, advantages=False)
    return ShapedRewards(shaped, kl)


@overload
def token_rewards(
    rewards: Responses[A] | Tokens[A], log_probs: Padded[A], ref_log_probs: Tokens[A] | None, *,
    beta: SupportsFloat, mask: Tokens[A] | None = None, estimator: Estimator = "k1",
    max_kl: float | None = None,
) -> ShapedRewards[A, A]: ...  # fmt: skip
@overload
def token_rewards(
    rewards: Responses[A] | Tokens[A], log_probs: Rows[A], ref_log_probs: Tokens[A] | None, *,
    beta: SupportsFloat, mask: Tokens[A] | None = None, estimator: Estimator = "k1",
    max_kl: float | None = None,
) -> ShapedRewards[Ragged[A], A]: ...  # fmt: skip
@opaque
def token_rewards(
    rewards: Responses | Tokens,
    log_probs: Tokens,
    ref_log_probs: Tokens | None,
    *,
    beta: SupportsFloat,
    mask: Tokens | None = None,
    estimator: Estimator = "k1",
    max_kl: float | None = None,
) -> ShapedRewards:
    """Give each token -beta * KL, and add the rewards (InstructGPT, https://arxiv.org/abs/2203.02155).

    Args:
        rewards: Per response, added on its last valid token (an empty response has none), or per
            token, added where they stand.
        log_probs: The policy's log-probability of each sampled token.
        ref_log_probs: The reference model's, for the same tokens. It may be None at beta 0.
        beta: The KL coefficient, at least 0.
        mask: 1 where a token counts, in the data's layout. By default all count.
        estimator: "k1", "k2", "k3" or "abs", as in `token_kl`.
        max_kl: A ceiling on each token's KL, in both results.

    Returns:
        `rewards` per token, in the layout of `log_probs`, and `kl` per response.

    Examples:
        >>> token_rewards([1.0], [[-1.0, -0.5]], [[-1.25, -1.0]], beta=0.5).rewards.tolist()
        [[-0.125, 0.75]]
    """
    beta, rule = penalty(beta, ref_log_probs), choice("estimator", estimator, ESTIMATORS)
    limit = ceiling("max_kl", max_kl)
    data = _shaping_data(rewards, log_probs, ref_log_probs, mask)
    return ShapedRewards(*run(_core.token_rewards, data, beta=beta, estimator=rule, max_kl=limit))


def _shaping_data(rewards: Any, policy: Any, reference: Any, mask: Any) -> dict[str, Any]:
    return {"rewards": rewards, "log_probs": policy, "ref_log_probs": reference, "mask": mask}
