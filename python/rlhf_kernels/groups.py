"""Advantages from groups of responses to one prompt: GRPO and its relatives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from rlhf_kernels import _core
from rlhf_kernels._arrays.call import run_for
from rlhf_kernels._arrays.derivative import Kernel
from rlhf_kernels._arrays.labels import labels, place_of_labels
from rlhf_kernels._arrays.opaque import opaque
from rlhf_kernels._arrays.options import choice, integer, number
from rlhf_kernels._arrays.types import Array, Groups, Responses

# In the order of the extension's enums.
_BASELINES = ("mean", "leave_one_out", "length_weighted")
_SCALES = ("group", "batch", "none", "mean")


class GroupStats(NamedTuple):
    group: Array
    size: Array
    mean: Array
    std: Array
    informative: Array


@opaque
def group_stats(
    rewards: Responses, groups: Groups, *, ddof: int = 1, trajectories: Groups | None = None
) -> GroupStats:
    """Describe each group's rewards. A missing one (None or NaN) is left out, of `size` too.

    Args:
        groups: A size G, for consecutive blocks of G, or a label for each response: an integer, a
            string or a tuple of those.
        ddof: 1 for the sample standard deviation, 0 for the population's.
        trajectories: As in `group_advantages`. `size` then counts trajectories.

    Returns:
        `group`, each response's group, numbered by first appearance; and per group `size`, `mean`
        (NaN without rewards), `std` (0 below two) and `informative` (false if all are equal).

    Examples:
        >>> stats = group_stats([1, 0, 1, 1], ["a", "b", "a", "b"])
        >>> stats.mean.tolist(), stats.informative[stats.group].tolist()
        ([1.0, 0.5], [False, True, False, True])
    """
    ddof = integer("ddof", ddof, 0, 1)
    data = {"rewards": rewards}
    return GroupStats(*_run_on_groups(_core.group_stats, data, groups, trajectories, ddof=ddof))


@opaque
def group_advantages(
    rewards: Responses,
    groups: Groups,
    *,
    baseline: Literal["mean", "leave_one_out", "length_weighted"] = "mean",
    scale: Literal["group", "batch", "none", "mean"] | None = None,
    lengths: Responses | None = None,
    ddof: int = 1,
    eps: float = 1e-6,
    trajectories: Groups | None = None,
) -> Array:
    """Return (reward - baseline) / (std + eps) for each response.

    Equal rewards, a group of one and a missing reward (None or NaN) all get exactly 0.

    Args:
        groups: A size G, for consecutive blocks of G, or a label for each response: an integer, a
            string or a tuple of those.
        baseline: The group's "mean" (GRPO), the mean of the others ("leave_one_out", RLOO), or the
            mean weighted by `lengths` ("length_weighted", OPO).
        scale: Whose std divides: the "group"'s, the whole "batch"'s, or "none"; or "mean" for the
            size of the group's mean in its place (MaxRL). By default "group" for the mean baseline
            and "none" for the others.
        trajectories: Labels, for rollouts that are stored as several rows. The rows of a group
            with one label count once, with their last reward that is not missing and the sum of
            their `lengths`. Each of them gets that trajectory's advantage.

    Examples:
        >>> group_advantages([1, 0, 2, 2], 2, scale="none").tolist()
        [0.5, -0.5, 0.0, 0.0]
        >>> group_advantages([None, 1, 0], 3, trajectories=["a", "a", "b"], scale="none").tolist()
        [0.5, 0.5, -0.5]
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
        trajectories,
        baseline=rule,
        scale=choice("scale", scale, _SCALES),
        ddof=integer("ddof", ddof, 0, 1),
        eps=number("eps", eps, 0.0),
    )[0]


def _run_on_groups(
    kernel: Kernel,
    data: dict[str, Any],
    groups: Groups,
    trajectories: Groups | None,
    **options: Any,
) -> Sequence[Any]:
    """Labels are not numbers, so they travel as options."""
    options["groups"] = labels(groups, "groups")
    options["trajectories"] = None if trajectories is None else labels(trajectories, "trajectories")
    place = place_of_labels(groups=groups, trajectories=trajectories)
    return run_for(place, kernel, data, **options)
