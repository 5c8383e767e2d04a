"""Losses that come with their gradient and metrics."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, SupportsFloat, overload

from rlhf_kernels import _core
from rlhf_kernels._call.derivative import Backward, Derivative
from rlhf_kernels._call.options import ESTIMATORS, ceiling, choice, number, penalty
from rlhf_kernels._call.own_gradient import OwnGradient
from rlhf_kernels._call.run import run
from rlhf_kernels._torch.opaque import opaque
from rlhf_kernels._typing import (
    A,
    Estimator,
    NamedTuple,
    Padded,
    Reduction,
    Responses,
    Rows,
    T_co,
    Tokens,
    U_co,
)
from rlhf_kernels.batches import _divisor, _reduction
from rlhf_kernels.objectives import PPOClip, _Objective
from rlhf_kernels.ragged import Ragged

_DEFAULT_OBJECTIVE = PPOClip()


class Loss(NamedTuple, Generic[T_co, U_co]):
    """What the losses return.

    Attributes:
        loss: A NumPy scalar, or a 0-d tensor that is part of the autograd graph.
        grad: The gradient with respect to the first argument, in its layout.
        metrics: Means over valid tokens, or over pairs. Each loss lists its own.
    """

    loss: T_co
    grad: U_co
    metrics: dict[str, float]


@overload
def policy_loss(
    log_probs: Padded[A], old_log_probs: Tokens[A], advantages: Responses[A] | Tokens[A], *,
    mask: Tokens[A] | None = None, objective: _Objective = _DEFAULT_OBJECTIVE,
    ref_log_probs: Tokens[A] | None = None, beta: SupportsFloat = 0.0, estimator: Estimator = "k3",
    unbiased_kl: bool = False, weights: Responses[A] | Tokens[A] | None = None,
    reduction: Reduction | None = None, denominator: SupportsFloat | None = None,
) -> Loss[A, A]: ...  # fmt: skip
@overload
def policy_loss(
    log_probs: Rows[A], old_log_probs: Tokens[A], advantages: Responses[A] | Tokens[A], *,
    mask: Tokens[A] | None = None, objective: _Objective = _DEFAULT_OBJECTIVE,
    ref_log_probs: Tokens[A] | None = None, beta: SupportsFloat = 0.0, estimator: Estimator = "k3",
    unbiased_kl: bool = False, weights: Responses[A] | Tokens[A] | None = None,
    reduction: Reduction | None = None, denominator: SupportsFloat | None = None,
) -> Loss[A, Ragged[A]]: ...  # fmt: skip
@opaque
def policy_loss(
    log_probs: Tokens,
    old_log_probs: Tokens,
    advantages: Responses | Tokens,
    *,
    mask: Tokens | None = None,
    objective: _Objective = _DEFAULT_OBJECTIVE,
    ref_log_probs: Tokens | None = None,
    beta: SupportsFloat = 0.0,
    estimator: Estimator = "k3",
    unbiased_kl: bool = False,
    weights: Responses | Tokens | None = None,
    reduction: Reduction | None = None,
    denominator: SupportsFloat | None = None,
) -> Loss:
    """The reduced weights * objective + beta * KL, and its gradient with respect to `log_probs`.

    The default is PPO's clipped loss (https://arxiv.org/abs/1707.06347), and the KL term is GRPO's
    (https://arxiv.org/abs/2402.03300).

    Args:
        log_probs: The log-probability of each sampled token under the policy being trained.
        old_log_probs: The same before this batch's updates. The ratio is exp of the difference.
        advantages: Per response or per token.
        mask: 1 where a token counts, in the data's layout. By default all count.
        objective: `PPOClip`, `GSPO`, `CISPO`, `SAPO`, `GMPO` or `DPPO`.
        ref_log_probs: The reference model's log-probabilities. Read only if beta > 0.
        beta: The KL coefficient, at least 0.
        estimator: Of the KL term: "k1", "k2", "k3" or "abs", as in `token_kl`.
        unbiased_kl: Multiplies the KL term by the ratio to the old policy, gradient included.
        weights: Per response or per token, as from `importance_weights`. They multiply the
            objective, and not the KL term.
        reduction: "token_mean" divides the sum by the count of valid tokens. "sequence_mean"
            divides the sum of the responses' token means by the count of non-empty responses. The
            default is the objective's own.
        denominator: Replaces that count. With the whole batch's `rlhf_kernels.denominator`,
            micro-batches add up to it under either reduction. Any other number is used as it is.

    Returns:
        `loss`, `grad` and `metrics`, means over valid tokens: `clip_fraction` (where a clip or
        a cap changed the loss), `approx_kl` (ratio - 1 - log ratio: k3, to the old policy) and, if
        beta > 0, `kl` (the estimator against the reference, never multiplied by the ratio).

    Examples:
        >>> loss, grad, metrics = policy_loss([[-1.0, -2.0]], [[-1.0, -3.0]], [1.0])
        >>> float(loss), grad.tolist(), metrics["clip_fraction"]
        (-1.1, [[-0.5, 0.0]], 0.5)
    """
    if not isinstance(objective, _Objective):
        raise TypeError(f"objective must be an objective such as PPOClip(), got {objective!r}")
    beta = penalty(beta, ref_log_probs)
    data = {
        "log_probs": log_probs,
        "old_log_probs": old_log_probs,
        "advantages": advantages,
        "weights": weights,
        "ref_log_probs": ref_log_probs if beta > 0 else None,
        "mask": mask,
    }
    loss, grad, metrics = run(
        _core.policy_loss,
        data,
        _POLICY_DERIVATIVE,
        objective=objective,
        beta=beta,
        estimator=choice("estimator", estimator, ESTIMATORS),
        unbiased_kl=bool(unbiased_kl),
        **_reduction(objective._default_reduction if reduction is None else reduction, denominator),
    )
    if beta == 0:
        del metrics["kl"]
    return Loss(loss, grad, metrics)


@overload
def value_loss(
    values: Padded[A], old_values: Tokens[A] | None, returns: Tokens[A], *,
    mask: Tokens[A] | None = None, clip: float | None = None, reduction: Reduction = "token_mean",
    denominator: SupportsFloat | None = None,
) -> Loss[A, A]: ...  # fmt: skip
@overload
def value_loss(
    values: Rows[A], old_values: Tokens[A] | None, returns: Tokens[A], *,
    mask: Tokens[A] | None = None, clip: float | None = None, reduction: Reduction = "token_mean",
    denominator: SupportsFloat | None = None,
) -> Loss[A, Ragged[A]]: ...  # fmt: skip
@opaque
def value_loss(
    values: Tokens,
    old_values: Tokens | None,
    returns: Tokens,
    *,
    mask: Tokens | None = None,
    clip: float | None = None,
    reduction: Reduction = "token_mean",
    denominator: SupportsFloat | None = None,
) -> Loss:
    """Half the squared error of a critic, and its gradient with respect to `values`.

    Args:
        values: The critic's value at each token.
        old_values: The same before this batch's updates. Without `clip` it may be None.
        returns: The targets, as from `gae`.
        mask: 1 where a token counts, in the data's layout. By default all count.
        clip: Makes the error the larger of the plain one and that of `values` held within `clip` of
            `old_values`.
        reduction: "token_mean" or "sequence_mean", as in `policy_loss`.
        denominator: Replaces the count that divides, as in `policy_loss`.

    Returns:
        `loss`, `grad` and `metrics`, which holds `clip_fraction`.

    Examples:
        >>> float(value_loss([[1.0]], [[0.0]], [[2.0]], clip=0.5).loss)
        1.125
    """
    reach = ceiling("clip", clip)
    if clip is not None and old_values is None:
        raise ValueError("clip needs old_values, got None")
    data = {"values": values, "old_values": old_values, "returns": returns, "mask": mask}
    options = _reduction(reduction, denominator)
    return Loss(*run(_core.value_loss, data, _VALUE_DERIVATIVE, clip=reach, **options))


@opaque
def bradley_terry_loss(
    chosen: Responses[A],
    rejected: Responses[A],
    *,
    margin: float | Responses[A] = 0.0,
    smoothing: float = 0.0,
    weights: Responses[A] | None = None,
    denominator: SupportsFloat | None = None,
) -> Loss[A, A]:
    """The mean of -log sigmoid(chosen - rejected - margin) over pairs.

    This is the loss of a reward model (InstructGPT, https://arxiv.org/abs/2203.02155). Autograd
    reaches both scores.

    Args:
        chosen: The score of each pair's preferred response.
        rejected: The score of the other.
        margin: One number, or one per pair.
        smoothing: The share of labels that are taken to be wrong, from 0 to 1. So much of a pair's
            loss is that of the two scores swapped, with the same margin.
        weights: One per pair. They multiply its loss.
        denominator: Replaces the count of pairs. Micro-batches add up to the whole batch with its
            pairs over the ranks, or with the `rlhf_kernels.denominator` of its chosen responses.

    Returns:
        `loss`, `grad` with respect to `chosen`, and `metrics`, whose `accuracy` is the share of
        pairs with chosen > rejected.

    Examples:
        >>> round(float(bradley_terry_loss([1.0], [0.0]).loss), 5)
        0.31326
    """
    data = {"chosen": chosen, "rejected": rejected, "margin": margin, "weights": weights}
    options = {
        "smoothing": number("smoothing", smoothing, 0.0, 1.0),
        "denominator": _divisor(denominator, "rows"),
    }
    return Loss(*run(_core.bradley_terry_loss, data, _PAIR_DERIVATIVE, **options))


def _pair_backward(back: Backward) -> Sequence[Any]:
    scaled = back.saved[0] * back.upstream[0]
    return scaled, -scaled.reshape(back.data["rejected"].shape) if back.wanted[1] else None


_POLICY_DERIVATIVE = OwnGradient(("log_probs",))
_VALUE_DERIVATIVE = OwnGradient(("values",))
_PAIR_DERIVATIVE = Derivative(_pair_backward, ("chosen", "rejected"))
