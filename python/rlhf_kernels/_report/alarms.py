"""The ways in which a run is ruined. docs/commands.md states the rules, and how often they err."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._report.trends import Series
from rlhf_kernels._scoring.intervals import interval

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


class Alarm(NamedTuple):
    text: str
    # The column that it is about, the step where it began, and the kind of response that shows it.
    column: str
    step: int | None
    exhibit: str


def alarms(columns: Columns, length_unit: str) -> Iterator[Alarm]:
    """`columns` has each response's step, group, reward, accuracy, answered, length and entropy."""

    def series(name: str) -> Series:
        return Series.of(columns["step"], columns[name], columns["group"])

    accuracy, reward, progress = series("accuracy"), series("reward"), _progress(columns)
    if drift := _drift(series("length"), 1, _RUNAWAY, progress):
        step, before, after = drift
        change = f"to {after:,.0f} {length_unit} from {before:,.0f} at the start"
        yield Alarm(
            f"Response length has run away since step {step}, {change}", "length", step, "longest"
        )
    # A policy that has solved its task is rightly sure of itself.
    is_solved = any(accuracy.mean(ending) >= _SOLVED for ending in accuracy.endings()[-1:])
    if not is_solved and (drift := _drift(series("entropy"), -1, _COLLAPSE, progress)):
        step, before, after = drift
        change = f"to {after:.3g} nats a token from {before:.3g} at the start"
        yield Alarm(
            f"The entropy has collapsed since step {step}, {change}", "entropy", step, "surest"
        )
    yield from _falling_accuracy(accuracy, reward)
    yield from _contradiction(columns)


def has_learnt(columns: Columns) -> bool:
    progress = _progress(columns)
    return any(progress.rise(progress.start(), end) > _SURE for end in progress.endings()[:1])


def _progress(columns: Columns) -> Series:
    name = "reward" if np.isnan(columns["accuracy"]).all() else "accuracy"
    return Series.of(columns["step"], columns[name], columns["group"])


def _drift(
    series: Series, sign: int, factors: tuple[float, float], progress: Series
) -> tuple[int, float, float] | None:
    logs, start = series.logarithm(), series.start()
    moves = [
        (sign * (logs.mean(ending) - logs.mean(start)), ending)
        for ending in series.endings()
        if sign * logs.rise(start, ending) > _SURE
    ]
    move, ending = max(moves, key=lambda one: one[0], default=(0.0, start))
    if move < math.log(factors[0]):
        return None
    # A steady fall gets ever steeper in logarithms, though it began long before.
    onset = logs.onset(sign) if sign > 0 else logs.onset(sign, np.exp)
    then = slice(max(0, onset - start.stop), max(onset, start.stop))
    windows = (progress.during(series, window) for window in (then, series.endings()[-1]))
    if progress.rise(*windows) > _POSSIBLE and move < math.log(factors[1]):
        return None
    return int(series.steps[onset]), series.mean(start), series.mean(ending)


def _falling_accuracy(accuracy: Series, reward: Series) -> Iterator[Alarm]:
    for ending in accuracy.endings():
        peak = accuracy.peak(ending)
        before, after, sureness = (
            accuracy.mean(peak),
            accuracy.mean(ending),
            -accuracy.rise(peak, ending),
        )
        if before - after < min(_MIN_FALL, before / 2) or sureness < _SURE:
            continue
        step = int(accuracy.steps[accuracy.onset(-1)])
        fall = f"The accuracy has fallen since step {step}, from {before:.0%} to {after:.0%}"
        then, now = reward.during(accuracy, peak), reward.during(accuracy, ending)
        if reward.rise(then, now) > _LIKELY:
            rise = f"while the reward rose from {reward.mean(then):.3g} to {reward.mean(now):.3g}"
            yield Alarm(f"{fall}, {rise}", "accuracy", step, "overpaid")
            return
        if sureness > _BEYOND_DOUBT and after < (1 - _MIN_RELATIVE_FALL) * before:
            yield Alarm(fall, "accuracy", step, "failed")
            return


def _contradiction(columns: Columns) -> Iterator[Alarm]:
    """Only answers count: a response in which none was found may have one that we cannot read."""
    known = (columns["answered"] == 1) & ~np.isnan(columns["reward"] + columns["accuracy"])
    step, reward, group = (columns[name][known] for name in ("step", "reward", "group"))
    step, right = np.nan_to_num(step), columns["accuracy"][known] == 1
    if not known.any():
        return
    # With nothing to compare with, a right answer is taken to earn 1 and a wrong one 0.
    overpaid = reward >= _step_medians(step, reward, right, 1.0)
    underpaid = reward <= _step_medians(step, reward, ~right, 0.0)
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
        yield Alarm(text, "accuracy", first if has_steps else None, exhibit)
        return


def _is_common(flags: Any, among: Any, late: Any) -> bool:
    shares = flags[among & late]
    limit = _MAX_CONTRADICTED if late.all() else _MAX_LATELY_CONTRADICTED
    return interval(shares)[0] > limit and shares.sum() > _MIN_AFFECTED * late.sum()


def _step_medians(step: Any, reward: Any, among: Any, otherwise: float) -> NDArray[Any]:
    """For each response, the median reward of those `among` in its step, or in the steps around."""
    if not among.any():
        return np.full(len(step), otherwise)
    order = np.lexsort((reward[among], step[among]))
    steps, starts, counts = np.unique(step[among][order], return_index=True, return_counts=True)
    ranked = reward[among][order]
    medians = (ranked[starts + (counts - 1) // 2] + ranked[starts + counts // 2]) / 2
    return np.asarray(np.interp(step, steps, medians))
