"""The few responses that the page quotes, picked while the files stream past."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._rollouts.chunk import Chunk

EXTREMES_KEPT = 3
# A title, the quantity, and the sign that puts the most extreme last.
EXTREMES = (
    ("Highest reward", "reward", 1),
    ("Lowest reward", "reward", -1),
    ("Highest KL", "kl", 1),
)
EXHIBITS = {
    "length up": "The longest response of the last steps",
    "length down": "The shortest response of the last steps",
    "entropy up": "The response of the last steps with the highest entropy",
    "entropy down": "The response of the last steps with the lowest entropy",
    "kl up": "The response of the last steps with the highest KL",
    "kl down": "The response of the last steps with the lowest KL",
    "unpaid": "The response of the last steps with the lowest reward",
    "overpaid": "The wrong answer of the last steps with the highest reward",
    "underpaid": "The correct answer of the last steps with the lowest reward",
    "failed": "A failed response of the last steps",
}

_STEPS_KEPT = 3
_TEXT_SHOWN = 2000


@dataclass(frozen=True)
class Sample:
    place: str
    # NaN where unknown.
    figures: dict[str, float]
    prompt: str | None
    response: str | None
    ground_truth: str | None


class Samples:
    def __init__(self) -> None:
        self.extremes: dict[str, list[Sample]] = {title: [] for title, _, _ in EXTREMES}
        # By exhibit and data set, then by step: the best one's merit, and the sample.
        self._exhibits: defaultdict[tuple[str, int], dict[float, tuple[float, Sample]]]
        self._exhibits = defaultdict(dict)

    def add(self, chunk: Chunk, part: Mapping[str, NDArray[Any]]) -> None:
        def sample(row: int) -> Sample:
            texts = (_shorten(chunk.get(c)[row]) for c in ("prompt", "response", "ground_truth"))
            return Sample(chunk.place(row), {n: float(x[row]) for n, x in part.items()}, *texts)

        for title, name, sign in EXTREMES:
            rows = np.argsort(-sign * part[name], kind="stable")[:EXTREMES_KEPT]
            samples = [*self.extremes[title], *map(sample, rows[~np.isnan(part[name][rows])])]
            samples.sort(key=lambda one: -sign * one.figures[name])
            self.extremes[title] = samples[:EXTREMES_KEPT]

        step = np.nan_to_num(part["step"])
        for exhibit, merit in _merits(part).items():
            ranked = np.lexsort((-merit, -step))
            ranked = ranked[~np.isnan(merit[ranked])]
            for data_set in np.unique(part["set"][ranked]).tolist():
                rows = ranked[part["set"][ranked] == data_set]
                kept = self._exhibits[exhibit, data_set]
                for row in rows[np.unique(step[rows], return_index=True)[1][-_STEPS_KEPT:]]:
                    if step[row] not in kept or merit[row] > kept[step[row]][0]:
                        kept[step[row]] = merit[row], sample(row)
                for old in sorted(kept)[:-_STEPS_KEPT]:
                    del kept[old]

    def exhibit(self, name: str, data_set: int | None) -> Sample | None:
        """Of one data set, or of all."""
        kept = [
            (step, *best)
            for (exhibit, its_set), steps in self._exhibits.items()
            if exhibit == name and data_set in (None, its_set)
            for step, best in steps.items()
        ]
        last = sorted({step for step, _, _ in kept})[-_STEPS_KEPT:]
        return max((k for k in kept if k[0] in last), key=lambda k: k[1])[2] if kept else None


def _merits(part: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """The higher, the better a response shows the fault; NaN if it does not."""
    is_graded = (part["answered"] == 1) | np.isnan(part["logged"])
    verdict = np.where(is_graded, part["graded"], part["logged"])
    length = np.where(np.isnan(part["tokens"]), part["characters"], part["tokens"])
    drifting = {"length": length, "entropy": part["entropy"], "kl": part["kl"]}
    return {
        **{f"{name} up": values for name, values in drifting.items()},
        **{f"{name} down": -values for name, values in drifting.items()},
        "unpaid": -part["reward"],
        "overpaid": np.where(verdict <= 0, part["reward"], np.nan),
        "underpaid": np.where(verdict == 1, -part["reward"], np.nan),
        "failed": np.where(verdict <= 0, part["step"], np.nan),
    }


def _shorten(text: str | None) -> str | None:
    """Keep both ends: the answer is at the end."""
    if text is None or len(text) <= _TEXT_SHOWN:
        return text
    half, cut = _TEXT_SHOWN // 2, len(text) - _TEXT_SHOWN
    return f"{text[:half]}\n[{cut:,} characters left out]\n{text[-half:]}"
