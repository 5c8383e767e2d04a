"""Whether the rewards of single responses contradict their grades."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._analysis.intervals import interval
from rlhf_kernels._analysis.trend_warnings import Columns, TrendWarning
from rlhf_kernels._analysis.trends import Series
from rlhf_kernels._analysis.words import percent

# Of a whole run, and of its last steps, where chance plays a larger part.
_MAX_CONTRADICTED, _MAX_LATELY_CONTRADICTED = 0.3, 0.35
_MIN_AFFECTED = 0.05


def contradiction(columns: Columns) -> Iterator[TrendWarning]:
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
        firsts = [-np.inf, *series.steps[series.endings()[:, 0]]]
        if not any(_is_common(flags, among, step >= first) for first in firsts):
            continue
        is_new = series.mean(series.ends()[0]) < _MAX_CONTRADICTED and len(series.steps) > 1
        first = int(series.steps[series.onset(1) if is_new else 0])
        late, has_steps = step >= first, np.ptp(step) > 0
        accuracy = float(np.nanmean(columns["accuracy"][np.nan_to_num(columns["step"]) >= first]))
        since = f" since step {first}" if has_steps else ""
        text = (
            f"The reward contradicts the grades{since}: "
            f"{flags[among & late].sum():,} of {(among & late).sum():,} {what}, "
            f"at an accuracy of {percent(accuracy)}"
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
