"""Advantages from groups of responses to one prompt: GRPO and its relatives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from rlhf_kernels import _core
from rlhf_kernels._arrays.call import as_tensor, run
from rlhf_kernels._arrays.derivative import Kernel
from rlhf_kernels._arrays.labels import labels, labels_are_tensors
from rlhf_kernels._arrays.options import choice, integer, number
from rlhf_kernels._arrays.types import Array, Groups, Responses

# In the order of the extension's enums.
_BASELINES = ("mean", "leave_one_out", "length_weighted")
_SCALES = ("group", "batch", "none")


class GroupStats(NamedTuple):
    group: Array
    size: Array
    mean: Array
    std: Array
    informative: Array


def group_stats(rewards: Responses, groups: Groups, *, ddof: int = 1) -> GroupStats:
    """Describe each group's rewards. A missing one (None or NaN) is left out, of `size` too.

    Args:
        groups: A size G, for consecutive blocks of G, or one integer or string a response.
        ddof: 1 for the sample standard deviation, 0 for the population's.

    Returns:
        `group`, each response's group, numbered by first appearance; and per group `size`, `mean`
        (NaN without rewards), `std` (0 below two) and `informative` (false if all are equal).

    Examples:
        >>> stats = group_stats([1, 0, 1, 1], ["a", "b", "a", "b"])
        >>> stats.mean.tolist(), stats.informative[stats.group].tolist()
        ([1.0, 0.5], [False, True, False, True])
    """
    ddof = integer("ddof", ddof, 0, 1)
    return GroupStats(*_run_on_groups(_core.group_stats, {"rewards": rewards}, groups, ddof=ddof))


def group_advantages(
    rewards: Responses,
    groups: Groups,
    *,
    baseline: Literal["mean", "leave_one_out", "length_weighted"] = "mean",
    scale: Literal["group", "batch", "none"] | None = None,
    lengths: Responses | None = None,
    ddof: int = 1,
    eps: float = 1e-6,
) -> Array:
    """Return (reward - baseline) / (std + eps) for each response.

    Equal rewards, a group of one and a missing reward (None or NaN) all get exactly 0.

    Args:
        groups: A size G, for consecutive blocks of G, or one integer or string a response.
        baseline: The group's "mean" (GRPO), the mean of the others ("leave_one_out", RLOO), or the
            mean weighted by `lengths` ("length_weighted", OPO).
        scale: Whose std divides: the "group"'s, the whole "batch"'s, or "none". By default "group"
            for the mean baseline and "none" for the others.

    Examples:
        >>> group_advantages([1, 0, 2, 2], 2, scale="none").tolist()
        [0.5, -0.5, 0.0, 0.0]
    """
    rule = choice("baseline", baseline, _BASELINES)
    if scale is None:
        scale = "group" if baseline == "mean" else "none"
    if baseline == "length_weighted" and lengths is None:
        raise ValueError("baseline='length_weighted' needs lengths, got None")
    return _run_on_groups(
        _core.group_advantages,
        {"rewards": rewards, "lengths": lengths if baseline == "length_weighted" else None},
        groups,
        baseline=rule,
        scale=choice("scale", scale, _SCALES),
        ddof=integer("ddof", ddof, 0, 1),
        eps=number("eps", eps, 0.0),
    )[0]


def _run_on_groups(
    kernel: Kernel, data: dict[str, Any], groups: Groups, **options: Any
) -> Sequence[Any]:
    """Labels are not numbers, so they travel as an option. As tensors, they still give tensors."""
    results = run(kernel, data, groups=labels(groups), **options)
    return list(map(as_tensor, results)) if labels_are_tensors(groups) else results
