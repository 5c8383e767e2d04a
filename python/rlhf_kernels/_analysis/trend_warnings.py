"""The ways in which a run is ruined. docs/commands.md states the rules, and how often they err."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._analysis.intervals import interval
from rlhf_kernels._analysis.trends import Series

Columns = Mapping[str, NDArray[Any]]

# In standard errors.
_POSSIBLE, _LIKELY, _SURE, _BEYOND_DOUBT = 1.0, 2.0, 4.0, 5.0
# The factor by which a quantity must have moved, and the larger one while the run still gains.
_RUNAWAY, _COLLAPSE = (2.5, 4.0), (3.0, 5.0)
_SOLVED = 0.9
_MIN_FALL, _MIN_RELATIVE_FALL = 0.1, 0.25
# Of a whole run, and of its last steps, where chance plays a larger part.
_MAX_CONTRADICTED, _MAX_LATELY_CONTRADICTED = 0.3, 0.35
_MIN_AFFECTED = 0.05


class TrendWarning(NamedTuple):
    text: str
    # The column that it is about, the step where it began, and the kind of response that shows it.
    column: str
    step: int | None
    exhibit: str


def trend_warnings(columns: Columns, length_unit: str) -> Iterator[TrendWarning]:
    """`columns` has each response's step, group, reward, accuracy, answered, length and entropy."""

    def series(name: str) -> Series:
        return Series.of(columns["step"], columns[name], columns["group"])

    accuracy, reward = series("accuracy"), series("reward")
    progress = accuracy if _progress_column(columns) == "accuracy" else reward
    if drift := _drift(series("length"), 1, _RUNAWAY, progress):
        text = "Response length has run away since step {}, from {:,.0f} to {:,.0f} {}"
        yield TrendWarning(text.format(*drift, length_unit), "length", drift[0], "longest")
    # A policy that has solved its task is rightly sure of itself.
    is_solved = any(accuracy.mean(ending) >= _SOLVED for ending in accuracy.endings()[-1:])
    if not is_solved and (drift := _drift(series("entropy"), -1, _COLLAPSE, progress)):
        text = "The entropy has collapsed since step {}, from {:.3g} to {:.3g} nats a token"
        yield TrendWarning(text.format(*drift), "entropy", drift[0], "surest")
    yield from _falling_accuracy(accuracy, reward)
    yield from _contradiction(columns)


def has_learnt(columns: Columns) -> bool:
    progress = Series.of(columns["step"], columns[_progress_column(columns)], columns["group"])
    return any(progress.rise(progress.start(), end) > _SURE for end in progress.endings()[:1])


def _progress_column(columns: Columns) -> str:
    return "reward" if np.isnan(columns["accuracy"]).all() else "accuracy"


def _drift(
    series: Series, sign: int, factors: tuple[float, float], progress: Series
) -> tuple[int, float, float] | None:
    logs, start = series.logarithm(), series.start()

    def has_moved(before: slice, ending: slice, factor: float) -> bool:
        # By the median, so that one odd step does not count.
        median = np.quantile(sign * logs.means[ending], 0.5, method="lower")
        move = median - sign * logs.mean(before)
        return bool(move > math.log(factor) and sign * logs.rise(before, ending) > _SURE)

    def has_gained(since: slice, ending: slice) -> bool:
        return progress.rise(*(progress.during(series, w) for w in (since, ending))) > _POSSIBLE

    for ending in series.endings()[::-1]:
        # Sound runs move fast at first, and turn round, so these baselines need more.
        others = [*series.beginnings(), logs.extreme(-sign, ending)]
        others = [
            w for w in others if has_moved(w, ending, factors[1]) and not has_gained(w, ending)
        ]
        if not (others or has_moved(start, ending, factors[0])):
            continue
        # A steady fall gets ever steeper in logarithms, though it began long before.
        onset = logs.onset(sign) if sign > 0 else logs.onset(sign, np.exp)
        before = series.leading_to(onset)
        if (
            others
            or has_moved(start, ending, factors[1])
            or not has_gained(before, series.endings()[-1])
        ):
            return int(series.steps[onset]), series.mean(before), series.mean(series.endings()[0])
    return None


def _falling_accuracy(accuracy: Series, reward: Series) -> Iterator[TrendWarning]:
    found: dict[str, slice] = {}
    for ending in accuracy.endings()[::-1]:
        for best in (accuracy.extreme(1, ending), *accuracy.beginnings()):
            high, low = accuracy.mean(best), accuracy.mean(ending)
            sureness = -accuracy.rise(best, ending)
            # A few steps at the start are too few to tell a small fall.
            is_steep = low < (1 - _MIN_RELATIVE_FALL) * high and sureness > _BEYOND_DOUBT
            is_sure = sureness > _SURE and best.stop - best.start >= accuracy.start().stop
            if high - low < min(_MIN_FALL, high / 2) or not (is_steep or is_sure):
                continue
            if reward.rise(*(reward.during(accuracy, x) for x in (best, ending))) > _LIKELY:
                found["overpaid"] = ending
            elif is_steep:
                found["failed"] = ending
    if not found:
        return
    exhibit, onset = "overpaid" if "overpaid" in found else "failed", accuracy.onset(-1)
    step, windows = int(accuracy.steps[onset]), (accuracy.leading_to(onset), found[exhibit])
    text = "The accuracy has fallen since step {}, from {:.0%} to {:.0%}"
    text = text.format(step, *map(accuracy.mean, windows))
    if exhibit == "overpaid":
        means = (reward.mean(reward.during(accuracy, window)) for window in windows)
        text += ", while the reward rose from {:.3g} to {:.3g}".format(*means)
    yield TrendWarning(text, "accuracy", step, exhibit)


def _contradiction(columns: Columns) -> Iterator[TrendWarning]:
    """Only answers count: a response in which none was found may have one that we cannot read."""
    known = (columns["answered"] == 1) & ~np.isnan(columns["reward"] + columns["accuracy"])
    step, reward, group = (columns[name][known] for name in ("step", "reward", "group"))
    step, right = np.nan_to_num(step), columns["accuracy"][known] == 1
    if not known.any():
        return
    # With nothing to compare with, only the usual 1 for right and 0 for wrong can be told.
    overpaid = reward >= _step_medians(step, reward, right) if right.any() else reward == 1
    underpaid = reward == 0 if right.all() else reward <= _step_medians(step, reward, ~right)
    for among, flags, exhibit, what in (
        (~right, overpaid, "overpaid", "wrong answers earn as much as a correct one"),
        (right, underpaid, "underpaid", "correct answers earn no more than a wrong one"),
    ):
        series = Series.of(step, np.where(among, flags, np.nan), group)
        firsts = [-np.inf, *(series.steps[ending.start] for ending in series.endings())]
        if not any(_is_common(flags, among, step >= first) for first in firsts):
            continue
        is_new = series.mean(series.start()) < _MAX_CONTRADICTED and len(series.steps) > 1
        first = int(series.steps[series.onset(1) if is_new else 0])
        late, has_steps = step >= first, np.ptp(step) > 0
        accuracy = np.nanmean(columns["accuracy"][np.nan_to_num(columns["step"]) >= first])
        text = (
            f"The reward contradicts the grades{f' since step {first}' * int(has_steps)}: "
            f"{flags[among & late].sum():,} of {(among & late).sum():,} {what}, "
            f"at an accuracy of {accuracy:.0%}"
        )
        yield TrendWarning(text, "accuracy", first if has_steps else None, exhibit)
        return


def _is_common(flags: Any, among: Any, late: Any) -> bool:
    shares = flags[among & late]
    limit = _MAX_CONTRADICTED if late.all() else _MAX_LATELY_CONTRADICTED
    return interval(shares)[0] > limit and shares.sum() > _MIN_AFFECTED * late.sum()


def _step_medians(step: Any, reward: Any, among: Any) -> NDArray[Any]:
    """For each response, the median reward of those `among` in its step, or in the steps around."""
    order = np.lexsort((reward[among], step[among]))
    steps, starts, counts = np.unique(step[among][order], return_index=True, return_counts=True)
    ranked = reward[among][order]
    medians = (ranked[starts + (counts - 1) // 2] + ranked[starts + counts // 2]) / 2
    return np.asarray(np.interp(step, steps, medians))
