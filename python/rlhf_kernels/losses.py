"""Losses that come with their gradient and metrics, and importance weights."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

from rlhf_kernels import _core, _gradients
from rlhf_kernels._checks import ESTIMATORS, by_sequence, ceiling, choice, number, penalty
from rlhf_kernels._typing import Array, Estimator, Reduction, Responses, Tokens
from rlhf_kernels.objectives import CISPO, GSPO, SAPO, PPOClip

_DEFAULT_OBJECTIVE = PPOClip()


class Loss(NamedTuple):
    loss: Array
    grad: Array
    metrics: dict[str, float]


def policy_loss(
    log_probs: Tokens,
    old_log_probs: Tokens,
    advantages: Responses | Tokens,
    *,
    mask: Tokens | None = None,
    objective: PPOClip | GSPO | CISPO | SAPO = _DEFAULT_OBJECTIVE,
    ref_log_probs: Tokens | None = None,
    beta: float = 0.0,
    estimator: Estimator = "k3",
    unbiased_kl: bool = False,
    weights: Responses | Tokens | None = None,
    reduction: Reduction | None = None,
    denominator: float | None = None,
) -> Loss:
    """The reduced weights * objective + beta * KL, and its gradient with respect to `log_probs`.

    Args:
        advantages: Per response or per token, as `weights` are.
        ref_log_probs: Read only if beta > 0.
        unbiased_kl: Multiplies the KL term by the ratio to the old policy, gradient included.
        reduction: "token_mean" divides the sum by the count of valid tokens. "sequence_mean"
            divides the sum of the responses' token means by the count of non-empty responses, and
            is the default for GSPO and SAPO.
        denominator: Replaces that count, so that micro-batches add up to the whole batch.

    Returns:
        `loss`, `grad` and `metrics`, means over valid tokens: `clip_fraction` (where the clip
        changed the loss), `approx_kl` (ratio - 1 - log ratio: k3, to the old policy) and, if
        beta > 0, `kl` (the estimator against the reference, never multiplied by the ratio).

    Examples:
        >>> loss, grad, metrics = policy_loss([[-1.0, -2.0]], [[-1.0, -3.0]], [1.0])
        >>> float(loss), grad.tolist(), metrics["clip_fraction"]
        (-1.1, [[-0.5, 0.0]], 0.5)
    """
    if reduction is None:
        reduction = "sequence_mean" if isinstance(objective, (GSPO, SAPO)) else "token_mean"
    result = _core.policy_loss(
        log_probs,
        old_log_probs,
        advantages,
        weights,
        ref_log_probs,
        mask,
        *_parameters(objective),
        penalty(beta, ref_log_probs),
        choice("estimator", estimator, ESTIMATORS),
        bool(unbiased_kl),
        *_reduction(reduction, denominator),
    )
    return _differentiable(Loss(*result), log_probs)


def value_loss(
    values: Tokens,
    old_values: Tokens | None,
    returns: Tokens,
    *,
    mask: Tokens | None = None,
    clip: float | None = None,
    reduction: Reduction = "token_mean",
    denominator: float | None = None,
) -> Loss:
    """Half the squared error of a critic, and its gradient with respect to `values`.

    With `clip`, the error is the larger of the plain one and that of `values` held within `clip`
    of `old_values`; without, `old_values` may be None. The metric is `clip_fraction`.

    Examples:
        >>> float(value_loss([[1.0]], [[0.0]], [[2.0]], clip=0.5).loss)
        1.125
    """
    reach = ceiling("clip", clip)
    if clip is not None and old_values is None:
        raise ValueError("clip needs old_values, got None")
    result = _core.value_loss(
        values, old_values, returns, mask, reach, *_reduction(reduction, denominator)
    )
    return _differentiable(Loss(*result), values)


def bradley_terry_loss(
    chosen: Responses, rejected: Responses, *, margin: float | Responses = 0.0
) -> Loss:
    """The mean of -log sigmoid(chosen - rejected - margin) over pairs.

    `grad` is with respect to `chosen`, and autograd reaches both. The metric `accuracy` is the
    share of pairs with chosen > rejected.

    Examples:
        >>> round(float(bradley_terry_loss([1.0], [0.0]).loss), 5)
        0.31326
    """
    result = Loss(*_core.bradley_terry_loss(chosen, rejected, margin))
    if not _gradients.wanted(chosen, rejected):
        return result

    def backward(upstream: Any, wanted: Any, _: Any, rejected: Any, grad: Any) -> Any:
        scaled = grad * upstream[0]
        return scaled, -scaled.reshape(rejected.shape) if wanted[1] else None

    (loss,) = _gradients.attach([result.loss], [chosen, rejected], [result.grad], backward)
    return result._replace(loss=loss)


def importance_weights(
    log_probs: Tokens,
    rollout_log_probs: Tokens,
    *,
    mask: Tokens | None = None,
    level: Literal["token", "sequence"] = "token",
    cap: float | None = None,
    band: tuple[float, float] | None = None,
) -> Array:
    """exp(log_probs - rollout_log_probs), per "token" or summed over each "sequence" first.

    Args:
        band: `(low, high)`, inclusive. A weight outside it becomes 0.
        cap: Truncates the weights that the band leaves.

    Examples:
        >>> importance_weights([[0.0, -1.0, -9.0]], [[-1.0] * 3], cap=2.0, band=(0.5, 5)).tolist()
        [[2.0, 1.0, 0.0]]
    """
    per_sequence = bool(choice("level", level, ("token", "sequence")))
    low, high = 0.0, math.inf
    if band is not None:
        if not isinstance(band, (tuple, list)) or len(band) != 2:
            raise TypeError(f"band must be a pair (low, high), got {band!r}")
        low, high = number("band[0]", band[0], 0.0), ceiling("band[1]", band[1])
        if low > high:
            raise ValueError(f"band must have low <= high, got {band!r}")
    limit = ceiling("cap", cap, above=True)
    return _core.importance_weights(
        log_probs, rollout_log_probs, mask, per_sequence, low, high, limit
    )


def _parameters(objective: object) -> tuple[int, float, float, float, float, float]:
    """The extension's kind, low, high, dual, tau_pos and tau_neg."""
    if isinstance(objective, PPOClip):
        return 0, objective.low, objective.high, objective.dual or math.inf, 1.0, 1.0
    if isinstance(objective, (GSPO, CISPO)):
        kind = 1 if isinstance(objective, GSPO) else 2
        return kind, objective.low, objective.high, math.inf, 1.0, 1.0
    if isinstance(objective, SAPO):
        return 3, 0.0, 0.0, math.inf, objective.tau_pos, objective.tau_neg
    raise TypeError(f"objective must be PPOClip(), GSPO(), CISPO() or SAPO(), got {objective!r}")


def _reduction(reduction: str, denominator: float | None) -> tuple[bool, float]:
    """Whether to go by sequence, and the denominator: 0 for the batch's own count."""
    return (
        by_sequence(reduction),
        0.0 if denominator is None else number("denominator", denominator, 0.0, above=True),
    )


def _differentiable(result: Loss, first: Tokens) -> Loss:
    if not _gradients.wanted(first):
        return result

    def backward(upstream: Any, _wanted: Any, _first: Any, grad: Any) -> Any:
        # Always a copy: autograd may adopt it as `.grad` and add to it, and the caller has `grad`.
        return [_core.scale_gradient(grad, upstream[0].item())]

    return result._replace(
        loss=_gradients.attach([result.loss], [first], [result.grad], backward)[0]
    )
