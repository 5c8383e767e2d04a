"""Advantages from groups of responses to one prompt: GRPO and its relatives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels import _core
from rlhf_kernels._call.columns import labels, place_of_labels
from rlhf_kernels._call.derivative import Kernel
from rlhf_kernels._call.options import choice, integer, number
from rlhf_kernels._call.run import run
from rlhf_kernels._torch import memory
from rlhf_kernels._torch.opaque import opaque
from rlhf_kernels._typing import A, Groups, NamedTuple, Responses, T_co

# In the order of the extension's enums.
Baseline = Literal["mean", "leave_one_out", "length_weighted"]
Scale = Literal["group", "batch", "none", "mean"]
_BASELINES, _SCALES = get_args(Baseline), get_args(Scale)


class GroupStats(NamedTuple, Generic[T_co]):
    """What `group_stats` returns. All fields but the first have one entry per group.

    Attributes:
        group: Each response's group, numbered by first appearance.
        size: The number of rewards that are not missing.
        mean: Their mean; NaN without any.
        std: Their standard deviation; 0 below two.
        informative: False if all are equal up to rounding, so that every advantage is 0.
    """

    group: T_co
    size: T_co
    mean: T_co
    std: T_co
    informative: T_co


@opaque
def group_stats(
    rewards: Responses[A],
    groups: Groups[A],
    *,
    ddof: int = 1,
    trajectories: Groups[A] | None = None,
) -> GroupStats[A]:
    """Describe each group's rewards.

    Args:
        rewards: One per response. A missing one (None or NaN) is left out, of `size` too.
        groups: A size G, for consecutive blocks of G, or a label for each response: an integer, a
            string or a tuple of those.
        ddof: 1 for the sample standard deviation, 0 for the population's.
        trajectories: As in `group_advantages`. `size` then counts trajectories.

    Returns:
        `group`, each response's group; and per group `size`, `mean`, `std` and `informative`.

    Examples:
        >>> stats = group_stats([1, 0, 1, 1], ["a", "b", "a", "b"])
        >>> stats.mean.tolist(), stats.informative[stats.group].tolist()
        ([1.0, 0.5], [False, True, False, True])
    """
    return _stats("rewards", rewards, groups, trajectories, integer("ddof", ddof, 0, 1))


@opaque
def group_advantages(
    rewards: Responses[A],
    groups: Groups[A],
    *,
    baseline: Baseline = "mean",
    scale: Scale | None = None,
    lengths: Responses[A] | None = None,
    ddof: int = 1,
    eps: float = 1e-6,
    trajectories: Groups[A] | None = None,
) -> A:
    """Compare each reward with its group's: (reward - baseline) / (std + eps).

    Rewards that are all equal up to rounding, a group of one and a missing reward get exactly 0.

    - GRPO: https://arxiv.org/abs/2402.03300
    - Dr. GRPO: https://arxiv.org/abs/2503.20783
    - RLOO: https://arxiv.org/abs/2402.14740
    - OPO: https://arxiv.org/abs/2505.23585
    - MaxRL: https://arxiv.org/abs/2602.02710

    Args:
        rewards: One per response; None or NaN where it is missing.
        groups: A size G, for consecutive blocks of G, or a label for each response: an integer, a
            string or a tuple of those.
        baseline: The group's "mean" (GRPO), the mean of the others ("leave_one_out", RLOO), or the
            mean weighted by `lengths` ("length_weighted", OPO).
        scale: Whose std divides: the "group"'s, the whole "batch"'s, or "none" (Dr. GRPO); or
            "mean" for the size of the group's mean in its place (MaxRL). By default "group" for the
            mean baseline and "none" for the others.
        lengths: Each response's tokens. Only "length_weighted" reads them. A group whose lengths
            are all 0 uses its mean.
        ddof: 1 for the sample standard deviation, 0 for the population's.
        eps: Added to the divisor, unless `scale` is "none".
        trajectories: Labels, for rollouts that are stored as several rows. The rows of a group with
            one label count once, with their last reward that is not missing and the sum of their
            `lengths`. Each of them gets that trajectory's advantage.

    Returns:
        One advantage per response.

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
    advantages: A = _run_on_groups(
        _core.group_advantages,
        {"rewards": rewards, "lengths": lengths if baseline == "length_weighted" else None},
        groups,
        trajectories,
        baseline=rule,
        scale=choice("scale", scale, _SCALES),
        ddof=integer("ddof", ddof, 0, 1),
        eps=number("eps", eps, 0.0),
    )[0]
    return advantages


def _stats(
    name: str, values: Responses, groups: Groups, trajectories: Groups | None = None, ddof: int = 1
) -> GroupStats:
    options: dict[str, Any] = {"name": name, "ddof": ddof}
    return GroupStats(
        *_run_on_groups(_core.group_stats, {name: values}, groups, trajectories, **options)
    )


def _as_float64(per_response: Responses) -> NDArray[np.float64]:
    # The mean of a group of one is its value, or NaN if that is missing, whatever held it.
    return memory.to_numpy(group_stats(per_response, 1).mean).astype(np.float64, copy=False)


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
    return run(kernel, data, None, place, **options)
