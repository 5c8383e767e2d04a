"""The warnings about harm and drift in a run, in words. docs/report.md has the rules."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._analysis.drifts import FAR, drift
from rlhf_kernels._analysis.harms import fall, unearned_rise
from rlhf_kernels._analysis.moves import Move
from rlhf_kernels._analysis.trends import Series
from rlhf_kernels._analysis.words import change

Columns = Mapping[str, NDArray[Any]]

# In standard errors.
_LIKELY = 2.0
_NAMES = {"length": "response length", "kl": "KL", "validation": "validation score"}


class TrendWarning(NamedTuple):
    text: str
    # The column that it is about, the step where it began, and the kind of response that shows it.
    column: str
    step: int | None
    exhibit: str


def series_of(columns: Columns, name: str) -> Series:
    return Series.of(columns["step"], columns[name], columns.get("group"))


def trend_warnings(columns: Columns, length_unit: str) -> Iterator[TrendWarning]:
    """`columns` has a step and each quantity, by response with its group, or by a log's row."""
    run = {name: series_of(columns, name) for name in ("accuracy", "reward", "validation", *FAR)}
    for name in ("accuracy", "validation"):  # at a few steps, it is of a whole validation set
        if "group" not in columns and 2 * len(run[name].steps) < len(run["reward"].steps):
            run[name] = run[name]._replace(span=1)
    harms = list(_harms(run))
    # A reward that has parted from the accuracy is no gain.
    is_parted = any(one.exhibit == "overpaid" for one in harms)
    gains = [run["accuracy"], run["validation"], *([] if is_parted else [run["reward"]])]
    gains = [one for one in gains if len(one.steps) > 1]
    yield from harms
    for name in FAR:
        if found := drift(name, run, gains):
            sign, move = found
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
    if move := fall(accuracy, is_share=True):
        text, exhibit = _moved("accuracy", -1, accuracy, move), "failed"
        if has_reward and reward.rise(*(paid := reward.during(accuracy, move.windows))) > _LIKELY:
            text, exhibit = f"{text}, while the reward rose {change(reward, paid)}", "overpaid"
        yield TrendWarning(text, "accuracy", move.step, exhibit)
    elif has_reward and (move := unearned_rise(reward, accuracy)):
        earned = change(accuracy, accuracy.during(reward, move.windows), is_share=True)
        text = f"{_moved('reward', 1, reward, move)}, without the accuracy, which went {earned}"
        yield TrendWarning(text, "accuracy", move.step, "overpaid")
    for name in ("validation", "reward") if has_reward else ("validation",):
        if move := fall(run[name], is_share=False):
            yield TrendWarning(_moved(name, -1, run[name], move), name, move.step, "unpaid")


def _moved(name: str, sign: int, series: Series, move: Move, unit: str = "") -> str:
    how = change(series, move.windows, is_share=name == "accuracy", unit=unit)
    verb = "risen" if sign > 0 else "fallen"
    return f"The {_NAMES.get(name, name)} has {verb} since step {move.step}, {how}"
