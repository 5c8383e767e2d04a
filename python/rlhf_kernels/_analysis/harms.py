"""Whether a reward or an accuracy has fallen, or a reward has risen without the accuracy."""

from __future__ import annotations

import numpy as np

from rlhf_kernels._analysis.moves import MIN_CHANGE, SOLVED, Move, reward_size, surest
from rlhf_kernels._analysis.trends import Series

_ACCURACY_FALL, _REWARD_FALL = 0.08, 0.2
# The share of a reward's rise that the accuracy must follow.
_MIN_FOLLOWED = 0.1


def fall(series: Series, is_share: bool) -> Move | None:
    before, after = series.pairs()
    if not len(before):
        return None
    if is_share:
        least = np.minimum(_ACCURACY_FALL, series.mean(before) / 2)
    else:
        least = _REWARD_FALL * reward_size(series, before, after)
    lost = series.mean(before) - series.level(-1, after) - series.error(before, after)
    is_far = lost >= np.maximum(least, MIN_CHANGE)
    return surest(series, -1, before, after, is_far * series.rise(after, before))


def unearned_rise(reward: Series, accuracy: Series) -> Move | None:
    # The accuracy leads, since it may be known at few steps.
    judged = accuracy.pairs()
    if not len(judged[0]):
        return None
    before, after = (reward.during(accuracy, windows) for windows in judged)
    rise, size = reward.mean(after) - reward.mean(before), reward_size(reward, before, after)
    # The most that the accuracy may have gained, as a share of what was left to gain.
    gain = accuracy.mean(judged[1]) - accuracy.mean(judged[0]) + accuracy.error(*judged)
    gain /= np.maximum(1 - accuracy.mean(judged[0]), 1 - SOLVED)
    # A training reward goes on rising somewhat after the validation has levelled off.
    least = np.maximum(size / np.where(judged[0][:, 0] == 0, 2.5, 2), 2 * MIN_CHANGE)
    is_far = (rise >= least) & (before[:, 1] <= after[:, 0])
    # What a right answer earns over a wrong one: 1, or 2 where that earns -1.
    is_far &= gain < _MIN_FOLLOWED * rise / max(size, 2 if reward.means.min() < 0 else 1)
    is_far &= accuracy.mean(judged[1]) < SOLVED
    return surest(reward, 1, before, after, is_far * reward.rise(before, after))
