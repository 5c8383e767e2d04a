"""A sampler against the trainer: how far apart they are, and weights and masks to correct it."""

from __future__ import annotations

import math
from typing import Literal, TypeAlias, get_args, overload

from rlhf_kernels import _core
from rlhf_kernels._call.options import ceiling, choice, number
from rlhf_kernels._call.run import run
from rlhf_kernels._torch.opaque import opaque
from rlhf_kernels._typing import A, Array, Padded, Rows, Tokens
from rlhf_kernels.ragged import Ragged

# In the order of the extension's enum.
Level: TypeAlias = Literal["token", "sequence", "geometric"]
_LEVELS = get_args(Level)


@opaque
def mismatch(
    log_probs: Tokens, rollout_log_probs: Tokens, *, mask: Tokens | None = None
) -> dict[str, float]:
    """Measure how far the sampler's probabilities are from the trainer's, in one pass.

    Below, d = log_probs - rollout_log_probs and w = exp(d), with d capped at 20 inside the exp.

    Args:
        log_probs: The trainer's log-probability of each sampled token.
        rollout_log_probs: The sampler's, for the same tokens.
        mask: 1 where a token counts, in the data's layout. By default all count.

    Returns:
        Over valid tokens: `kl` (the mean of -d), `k3` (of w - 1 - d), `chi2_token` (of w^2 - 1),
        `effective_sample_size` (sum(w)^2 / (n * sum(w^2)), at most 1) and `max_abs_log_ratio`; and
        of the two probabilities, `mean_prob_gap`, `max_prob_gap` and Pearson's `correlation`. Over
        non-empty responses: `chi2_sequence` (the mean of exp(sum(d))^2 - 1). What is undefined,
        for want of tokens or of variance, is NaN.

    Examples:
        >>> found = mismatch([[-1.0, -0.5], []], [[-0.75, -0.5], []])
        >>> found["kl"], found["max_abs_log_ratio"], round(found["effective_sample_size"], 3)
        (0.125, 0.25, 0.985)
    """
    data = {"log_probs": log_probs, "rollout_log_probs": rollout_log_probs, "mask": mask}
    metrics: dict[str, float] = run(_core.mismatch, data)[0]
    return metrics


@overload
def importance_weights(
    log_probs: Padded[A], rollout_log_probs: Tokens[A], *, mask: Tokens[A] | None = None,
    level: Level = "token", cap: float | None = None, band: tuple[float, float] | None = None,
    floor: float | None = None,
) -> A: ...  # fmt: skip
@overload
def importance_weights(
    log_probs: Rows[A], rollout_log_probs: Tokens[A], *, mask: Tokens[A] | None = None,
    level: Literal["token"] = "token", cap: float | None = None,
    band: tuple[float, float] | None = None, floor: float | None = None,
) -> Ragged[A]: ...  # fmt: skip
@overload
def importance_weights(
    log_probs: Rows[A], rollout_log_probs: Tokens[A], *, mask: Tokens[A] | None = None,
    level: Literal["sequence", "geometric"], cap: float | None = None,
    band: tuple[float, float] | None = None, floor: float | None = None,
) -> A: ...  # fmt: skip
@opaque
def importance_weights(
    log_probs: Tokens,
    rollout_log_probs: Tokens,
    *,
    mask: Tokens | None = None,
    level: Level = "token",
    cap: float | None = None,
    band: tuple[float, float] | None = None,
    floor: float | None = None,
) -> Array:
    """The trainer's probability over the sampler's, for `policy_loss(weights=...)`.

    Below, d = log_probs - rollout_log_probs and w = exp(d), with d capped at 20 inside the exp.

    Args:
        log_probs: The trainer's log-probability of each sampled token.
        rollout_log_probs: The sampler's, for the same tokens.
        mask: 1 where a token counts, in the data's layout. By default all count.
        level: w for each "token"; or for each response, exp of the sum of its d ("sequence") or of
            their mean ("geometric"). An empty response's weight is 1.
        cap: Truncates the weights that the band leaves, from above.
        band: `(low, high)`, inclusive. A weight outside it, before any cap, becomes 0.
        floor: Raises the weights that the band leaves to at least this.

    Returns:
        At level "token", the weights in the layout of `log_probs`; else one per response.

    Examples:
        >>> importance_weights([[0.0, -1.0, -9.0]], [[-1.0] * 3], cap=2.0, band=(0.5, 5)).tolist()
        [[2.0, 1.0, 0.0]]
    """
    rule, (low, high) = choice("level", level, _LEVELS), _interval("band", band)
    cap = ceiling("cap", cap, above=True)
    floor = 0.0 if floor is None else number("floor", floor, 0.0)
    if floor > cap:
        raise ValueError(f"floor must not be above cap, got {floor!r} and {cap!r}")
    data = {"log_probs": log_probs, "rollout_log_probs": rollout_log_probs, "mask": mask}
    limits = {"low": low, "high": high, "floor": floor, "cap": cap}
    if level == "token":
        return run(_core.token_weights, data, **limits)[0]
    return run(_core.sequence_weights, data, level=rule, **limits)[0]


@overload
def rejection_mask(
    log_probs: Padded[A], rollout_log_probs: Tokens[A], *, mask: Tokens[A] | None = None,
    level: Level = "token", band: tuple[float, float] | None = None,
    veto: tuple[float, float] | None = None,
) -> A: ...  # fmt: skip
@overload
def rejection_mask(
    log_probs: Rows[A], rollout_log_probs: Tokens[A], *, mask: Tokens[A] | None = None,
    level: Level = "token", band: tuple[float, float] | None = None,
    veto: tuple[float, float] | None = None,
) -> Ragged[A]: ...  # fmt: skip
@opaque
def rejection_mask(
    log_probs: Tokens,
    rollout_log_probs: Tokens,
    *,
    mask: Tokens | None = None,
    level: Level = "token",
    band: tuple[float, float] | None = None,
    veto: tuple[float, float] | None = None,
) -> Array:
    """Keep the valid tokens that are near enough to being on-policy.

    Args:
        log_probs: The trainer's log-probability of each sampled token.
        rollout_log_probs: The sampler's, for the same tokens.
        mask: 1 where a token counts, in the data's layout. By default all count.
        level: Whose weight must lie in `band`, as in `importance_weights` but with no cap. With
            "sequence" or "geometric", a response is kept or dropped whole.
        band: `(low, high)`, inclusive. By default every weight passes.
        veto: `(low, high)`. Also drops every response with a valid token whose own weight is
            outside it.

    Returns:
        A bool mask, in the layout of `log_probs`.

    Examples:
        >>> log_probs, sampled = [[-0.5, -1.5], [-0.9, -0.9]], [[-1.0, -1.0], [-1.0, -1.0]]
        >>> rejection_mask(log_probs, sampled, level="geometric", band=(0.99, 1.01)).tolist()
        [[True, True], [False, False]]
        >>> rejection_mask(log_probs, sampled, veto=(0.7, 2)).tolist()
        [[False, False], [True, True]]
    """
    rule, (low, high) = choice("level", level, _LEVELS), _interval("band", band)
    veto_low, veto_high = _interval("veto", veto)
    data = {"log_probs": log_probs, "rollout_log_probs": rollout_log_probs, "mask": mask}
    limits = {"low": low, "high": high, "veto_low": veto_low, "veto_high": veto_high}
    return run(_core.rejection_mask, data, level=rule, **limits)[0]


def _interval(name: str, pair: object) -> tuple[float, float]:
    if pair is None:
        return 0.0, math.inf
    if not isinstance(pair, (tuple, list)) or len(pair) != 2:
        raise TypeError(f"{name} must be a pair (low, high), got {pair!r}")
    low, high = number(f"{name}[0]", pair[0], 0.0), ceiling(f"{name}[1]", pair[1])
    if low > high:
        raise ValueError(f"{name} must have low <= high, got {pair!r}")
    return low, high
