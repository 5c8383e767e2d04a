"""Whether length, entropy or KL has moved far while the run gained nothing."""

from __future__ import annotations

import functools
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._analysis.moves import MIN_CHANGE, SOLVED, Move, reward_size, surest
from rlhf_kernels._analysis.trends import Series, Windows

# The factors that are a far rise and a far fall, and the value below which none is.
FAR = {"length": (3, 4, 1.0), "entropy": (3, 4, 1e-3), "kl": (10, 10, 3e-3)}
# A quantity that is back within this factor of its start has recovered.
_RECOVERED = 1.5
# The factor by which responses shrink when a policy stops reasoning.
_CUT_SHORT = 10.0
# In standard errors. A gain gets the benefit of the doubt.
_PLAUSIBLE = 1.5
# The largest standard error at which a run can be seen to have stopped gaining.
_MAX_NOISE = 0.1


def drift(name: str, run: Mapping[str, Series], gains: list[Series]) -> tuple[int, Move] | None:
    """A far rise (sign 1), or else a far fall (-1)."""
    (up, down, floor), accuracy = FAR[name], run["accuracy"]
    series = run[name]._replace(means=np.maximum(run[name].means, floor))
    (before, after), count = series.pairs(), len(series.steps)
    if not len(before):
        return None
    stalled = functools.partial(_has_stalled, gains, series)
    start, first = series.means[: series.span].mean(), series.ends()[:1]
    middle = np.array([[count // 3, max(count // 2, count // 3 + 1)]])
    has_stalled, logarithm = stalled(before, after), series.logarithm()
    never_gained = stalled(first, after) & stalled(first, middle)
    # A policy that has solved its task is rightly brief, and sure of itself.
    is_solved = len(accuracy.steps) and accuracy.mean(accuracy.ends()[1]) >= SOLVED
    for sign, far in [(1, up)] if is_solved else [(1, up), (-1, down)]:
        level = series.level(sign, after)
        moved = (level / series.mean(before)) ** sign
        is_far = has_stalled & (moved > far)
        if name == "kl" and start < 2 * floor:
            # From 0, KL always leaves the start far behind, and the first few steps furthest.
            is_fair = (before[:, 0] >= series.tenth) | never_gained
            is_far &= (moved > far**2) | (is_fair & (before[:, 1] >= series.tenth))
        elif (name, sign) == ("entropy", -1):
            # Entropy falls in all learning, and goes on steadily afterwards.
            soon = np.minimum(before + count // 4, [count - series.span, count])
            is_sudden = series.mean(before) > far * series.mean(soon)
            is_far &= (moved > far**2) | is_sudden | never_gained
        elif (name, sign) == ("length", -1):
            # A policy that stops reasoning gains a little by it, as for its format, then no more.
            is_far |= (moved > _CUT_SHORT) & stalled(middle, after)
        is_far &= (level / start) ** sign > _RECOVERED
        sureness = sign * logarithm.rise(before, after)
        if move := surest(series, sign, before, after, is_far * sureness):
            return sign, move
    return None


def _has_stalled(
    gains: list[Series], series: Series, before: Windows, after: Windows
) -> NDArray[np.bool_]:
    """No gain from `before`, to `after` or to all the steps since. The windows are of `series`."""
    has_gained, is_clear = np.zeros((2, len(after)), bool)
    since = np.stack(np.broadcast_arrays(before[:, 1], after[:, 1]), 1)
    for one in gains:
        start, end, rest = (one.during(series, windows) for windows in (before, after, since))
        for later in (end, rest):
            least = np.maximum(_PLAUSIBLE * one.error(start, later), MIN_CHANGE)
            has_gained |= one.mean(later) - one.mean(start) > least
        # A few noisy steps may hide any gain, and so may a first validation that came late.
        is_precise = one.error(start, rest) < _MAX_NOISE * max(reward_size(one, start, rest), 1)
        is_clear |= is_precise & (one.steps[0] <= series.steps[before[:, 1] - 1])
    return is_clear & ~has_gained
