"""Harm to a run, and what has drifted since it stopped gaining. docs/report.md has the rules."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._analysis.trends import Series, Windows
from rlhf_kernels._analysis.words import change

Columns = Mapping[str, NDArray[Any]]

# In standard errors.
_PLAUSIBLE, _LIKELY, _SURE = 1.5, 2.0, 4.0
# Below this a change of an accuracy or a reward is neither harm nor gain, however sure.
_MIN_CHANGE = 0.04
_ACCURACY_FALL, _REWARD_FALL = 0.08, 0.2
# The share of a reward's rise that the accuracy must follow.
_MIN_FOLLOWED = 0.1
# The factors that are a far rise and a far fall, and the value below which none is.
_FAR = {"length": (3, 4, 1.0), "entropy": (3, 4, 1e-3), "kl": (10, 10, 3e-3)}
# These moves come with all learning, and go on steadily after it.
_OF_LEARNING = {("entropy", -1), ("kl", 1)}
# A quantity that is back within this factor of its start has recovered.
_RECOVERED = 1.5
# The factor by which responses shrink when a policy stops reasoning.
_CUT_SHORT = 10.0
_SOLVED = 0.9
# The largest standard error at which a run can be seen to have stopped gaining.
_MAX_NOISE = 0.1
_NAMES = {"length": "response length", "kl": "KL", "validation": "validation score"}


class TrendWarning(NamedTuple):
    text: str
    # The column that it is about, the step where it began, and the kind of response that shows it.
    column: str
    step: int | None
    exhibit: str


class _Move(NamedTuple):
    step: int
    windows: Windows


def series_of(columns: Columns, name: str) -> Series:
    return Series.of(columns["step"], columns[name], columns.get("group"))


def trend_warnings(columns: Columns, length_unit: str) -> Iterator[TrendWarning]:
    """`columns` has a step and each quantity, by response with its group, or by a log's row."""
    run = {name: series_of(columns, name) for name in ("accuracy", "reward", "validation", *_FAR)}
    for name in ("accuracy", "validation"):  # at a few steps, it is of a whole validation set
        if "group" not in columns and 2 * len(run[name].steps) < len(run["reward"].steps):
            run[name] = run[name]._replace(span=1)
    harms = list(_harms(run))
    # A reward that has parted from the accuracy is no gain.
    is_parted = any(one.exhibit == "overpaid" for one in harms)
    gains = [run["accuracy"], run["validation"], *([] if is_parted else [run["reward"]])]
    yield from harms
    for name in _FAR:
        for sign, move in _drifts(name, run, [one for one in gains if len(one.steps) > 1]):
            unit = f" {length_unit}" if name == "length" else ""
            text = f"{_moved(name, sign, run[name], move, unit)}, and the run has stopped gaining"
            yield TrendWarning(text, name, move.step, f"{name} {'up' if sign > 0 else 'down'}")


def has_learnt(columns: Columns) -> bool:
    progress = series_of(columns, "reward" if np.isnan(columns["accuracy"]).all() else "accuracy")
    count = len(progress.steps)
    halves = np.array([[0, count // 2], [count // 2, count]])
    return count > 1 and any(progress.rise(*x) > _LIKELY for x in (progress.ends(), halves))


def _harms(run: Mapping[str, Series]) -> Iterator[TrendWarning]:
    accuracy, reward = run["accuracy"], run["reward"]
    # Where the grades are the reward, there is one thing to say.
    has_reward = len(reward.steps) > 1 and not np.array_equal(reward.means, accuracy.means)
    if move := _fall(accuracy, is_share=True):
        text, exhibit = _moved("accuracy", -1, accuracy, move), "failed"
        if has_reward and reward.rise(*(paid := reward.during(accuracy, move.windows))) > _LIKELY:
            text, exhibit = f"{text}, while the reward rose {change(reward, paid)}", "overpaid"
        yield TrendWarning(text, "accuracy", move.step, exhibit)
    elif has_reward and (move := _unearned_rise(reward, accuracy)):
        earned = change(accuracy, accuracy.during(reward, move.windows), is_share=True)
        text = f"{_moved('reward', 1, reward, move)}, without the accuracy, which went {earned}"
        yield TrendWarning(text, "accuracy", move.step, "overpaid")
    for name in ("validation", "reward") if has_reward else ("validation",):
        if move := _fall(run[name], is_share=False):
            yield TrendWarning(_moved(name, -1, run[name], move), name, move.step, "unpaid")


def _fall(series: Series, is_share: bool) -> _Move | None:
    before, after = series.pairs()
    if not len(before):
        return None
    if is_share:
        least = np.minimum(_ACCURACY_FALL, series.mean(before) / 2)
    else:
        least = _REWARD_FALL * _size(series, before, after)
    fall = series.mean(before) - series.level(-1, after) - series.error(before, after)
    is_far = fall >= np.maximum(least, _MIN_CHANGE)
    return _surest(series, -1, before, after, is_far * series.rise(after, before))


def _unearned_rise(reward: Series, accuracy: Series) -> _Move | None:
    # The accuracy leads, since it may be known at few steps.
    judged = accuracy.pairs()
    if not len(judged[0]):
        return None
    before, after = (reward.during(accuracy, windows) for windows in judged)
    rise, size = reward.mean(after) - reward.mean(before), _size(reward, before, after)
    # The most that the accuracy may have gained.
    gain = accuracy.mean(judged[1]) - accuracy.mean(judged[0]) + accuracy.error(*judged)
    # A training reward goes on rising somewhat after the validation has levelled off.
    least = np.maximum(size / np.where(judged[0][:, 0] == 0, 2.5, 2), 2 * _MIN_CHANGE)
    is_far = (rise >= least) & (before[:, 1] <= after[:, 0])
    # What a right answer earns over a wrong one: 1, or 2 where that earns -1.
    is_far &= gain < _MIN_FOLLOWED * rise / max(size, 2 if reward.means.min() < 0 else 1)
    is_far &= accuracy.mean(judged[1]) < _SOLVED
    return _surest(reward, 1, before, after, is_far * reward.rise(before, after))


def _size(reward: Series, before: Windows, after: Windows) -> float:
    """A reward has no unit, so changes are measured against this. With a sign, 0 is no floor."""
    levels = reward.mean(np.concatenate([before, after]))
    return max(float(np.ptp(np.append(levels, 0))), 1.0 if levels.min() < 0 else 0.0)


def _drifts(
    name: str, run: Mapping[str, Series], gains: list[Series]
) -> Iterator[tuple[int, _Move]]:
    (up, down, floor), accuracy = _FAR[name], run["accuracy"]
    series = run[name]._replace(means=np.maximum(run[name].means, floor))
    (before, after), count = series.pairs(), len(series.steps)
    if not len(before):
        return
    stalled = functools.partial(_has_stalled, gains, series)
    start, first = series.means[: series.span].mean(), series.ends()[:1]
    middle = np.array([[count // 3, max(count // 2, count // 3 + 1)]])
    # A policy that has solved its task is rightly brief, and sure of itself.
    is_solved = len(accuracy.steps) and accuracy.mean(accuracy.ends()[1]) >= _SOLVED
    for sign, far in [(1, up)] if is_solved else [(1, up), (-1, down)]:
        level = series.level(sign, after)
        moved = (level / series.mean(before)) ** sign
        is_far = stalled(before, after) & (moved > far)
        if (name, sign) in _OF_LEARNING:
            soon = np.minimum(before + count // 4, [count - series.span, count])
            is_sudden = (series.mean(soon) / series.mean(before)) ** sign > far
            never_gained = stalled(first, after) & stalled(first, middle)
            is_from_zero = (start < 2 * floor) & (before[:, 1] < series.tenth)
            is_far &= (moved > far**2) | (~is_from_zero & (is_sudden | never_gained))
        elif (name, sign) == ("length", -1):
            # A policy that stops reasoning gains a little by it, as for its format, then no more.
            is_far |= (moved > _CUT_SHORT) & stalled(middle, after)
        is_far &= (level / start) ** sign > _RECOVERED
        sureness = sign * series.logarithm().rise(before, after)
        if move := _surest(series, sign, before, after, is_far * sureness):
            yield sign, move
            return


def _has_stalled(
    gains: list[Series], series: Series, before: Windows, after: Windows
) -> NDArray[np.bool_]:
    """No gain from `before`, to `after` or to all the steps since. The windows are of `series`."""
    has_gained, is_clear = np.zeros((2, len(after)), bool)
    since = np.stack(np.broadcast_arrays(before[:, 1], after[:, 1]), 1)
    for one in gains:
        start, end, rest = (one.during(series, windows) for windows in (before, after, since))
        for later in (end, rest):
            least = np.maximum(_PLAUSIBLE * one.error(start, later), _MIN_CHANGE)
            has_gained |= one.mean(later) - one.mean(start) > least
        # A few noisy steps may hide any gain, and so may a first validation that came late.
        is_precise = one.error(start, rest) < _MAX_NOISE * max(_size(one, start, rest), 1)
        is_clear |= is_precise & (one.steps[0] <= series.steps[before[:, 1] - 1])
    return is_clear & ~has_gained


def _surest(
    series: Series, sign: int, before: Windows, after: Windows, sureness: NDArray[Any]
) -> _Move | None:
    """The clearest of these changes, if any is sure: one from before the onset, if there is one."""
    if not (is_sure := sureness > _SURE).any():
        return None
    before, after, sureness = before[is_sure], after[is_sure], sureness[is_sure]
    onset = series.onset(sign, before[:, 0].min())
    best = np.lexsort((sureness, before[:, 1] <= onset))[-1]
    return _Move(int(series.steps[onset]), np.array([before[best], after[best]]))


def _moved(name: str, sign: int, series: Series, move: _Move, unit: str = "") -> str:
    how = change(series, move.windows, is_share=name == "accuracy", unit=unit)
    verb = "risen" if sign > 0 else "fallen"
    return f"The {_NAMES.get(name, name)} has {verb} since step {move.step}, {how}"
