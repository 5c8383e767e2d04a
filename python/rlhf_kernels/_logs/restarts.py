"""Which of a log's figures a restart has undone."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


def repeats_throughout(step: NDArray[Any]) -> bool:
    """Whether rows are several to a step, as responses are. A log restarts now and then."""
    rows = len(step) / max(len(np.unique(step)), 1)
    return rows >= 4 or (rows > 1 and bool(np.mean(np.diff(step) <= 0) > 1 / 3))


def undone(step: NDArray[Any], known: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """`known` and the result have a row for each of the log's, and a column for each quantity.

    A quantity that is logged again at a step is a restart from there. It undoes that quantity's
    earlier value, and all that was logged for later steps.
    """
    lost, again = np.zeros_like(known), np.zeros(len(step), bool)
    for quantity, is_known in enumerate(known.T):
        rows = np.flatnonzero(is_known)
        rows = rows[np.argsort(step[rows], kind="stable")]
        repeated = np.flatnonzero(np.diff(step[rows]) == 0)
        lost[rows[repeated], quantity] = again[rows[repeated + 1]] = True
    restarts = np.where(again, step, math.inf)
    earliest_after = np.minimum.accumulate(restarts[::-1])[::-1]
    return known & (lost | (step > earliest_after)[:, None])
