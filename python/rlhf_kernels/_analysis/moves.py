"""What the rules for harm and for drift share: when a move counts, and which one to show."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._analysis.trends import Series, Windows

# Below this a change of an accuracy or a reward is neither harm nor gain, however sure.
MIN_CHANGE = 0.04
# The accuracy at which a task is solved.
SOLVED = 0.9
# In standard errors.
_SURE = 4.0


class Move(NamedTuple):
    step: int
    windows: Windows


def reward_size(reward: Series, before: Windows, after: Windows) -> float:
    """A reward has no unit, so changes are measured against this. With a sign, 0 is no floor."""
    levels = reward.mean(np.concatenate([before, after]))
    return max(float(np.ptp(np.append(levels, 0))), 1.0 if levels.min() < 0 else 0.0)


def surest(
    series: Series, sign: int, before: Windows, after: Windows, sureness: NDArray[Any]
) -> Move | None:
    """The clearest of these changes, if any is sure: one from before the onset, if there is one."""
    if not (is_sure := sureness > _SURE).any():
        return None
    before, after, sureness = before[is_sure], after[is_sure], sureness[is_sure]
    onset = series.onset(sign, before[:, 0].min())
    best = np.lexsort((sureness, before[:, 1] <= onset))[-1]
    return Move(int(series.steps[onset]), np.array([before[best], after[best]]))
