"""One pass over the files of a report. It keeps a few numbers a response, and no tokens."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

import rlhf_kernels as rk
from rlhf_kernels._analysis.grades import FileGrader, grade_is_reward, is_gradable
from rlhf_kernels._analysis.kl import response_kl
from rlhf_kernels._analysis.samples import Samples
from rlhf_kernels._grading.extract.formats import first_fault
from rlhf_kernels._rollouts.chunk import Chunk, RolloutError
from rlhf_kernels._rollouts.reading import Reading

_CLIP = rk.PPOClip()
CLIP_BAND = (1 - _CLIP.low, 1 + _CLIP.high)
RATIO_EDGES = np.linspace(0.5, 1.5, 51)
MAX_SETS = 100
# What a dump may have logged.
FIGURES = ("length", "entropy", "correct")


class Survey:
    """`metrics` has the key of each extra column."""

    def __init__(self, reading: Reading, grader: FileGrader, metrics: Mapping[str, str]) -> None:
        self.grader, self.groups, self.metrics = grader, reading.groups, metrics
        self.settings: dict[str, float] = {}
        self.ratio_counts = np.zeros(len(RATIO_EDGES) - 1, np.int64)
        self.ratios_outside = 0
        self.formats: Counter[str] = Counter()
        self.statuses: Counter[str] = Counter()
        self.samples = Samples()
        # The number of each value of --by, as `samples` knows it.
        self.sets: dict[str | None, int] = {}
        self.length_unit = "tokens"
        # Every response's figures, NaN where unknown. Its "set" is a place in `largest_sets`.
        self.columns = self._joined([self._add(chunk) for _, chunk in reading])

    def _joined(self, parts: list[dict[str, NDArray[Any]]]) -> dict[str, NDArray[Any]]:
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        parts.clear()
        if np.isnan(columns["tokens"]).sum() > np.isnan(columns["characters"]).sum():
            self.length_unit = "characters"
        largest_first = np.argsort(-np.bincount(columns["set"]), kind="stable")
        self.largest_sets = [list(self.sets)[number] for number in largest_first]
        columns["set"] = largest_first.argsort()[columns["set"]]
        columns |= {"length": columns[self.length_unit], "group": self.groups.or_alone()}
        holds, verdicts = self.grader.grades_hold(columns), np.clip(columns["logged"], 0, 1)
        columns["accuracy"] = np.where(holds, columns.pop("graded"), verdicts)
        columns["answered"] = np.where(holds, columns["answered"], np.isin(verdicts, (0, 1)))
        return columns

    def _add(self, chunk: Chunk) -> dict[str, NDArray[Any]]:
        columns, unknown = chunk.columns, np.full(chunk.size, np.nan)
        names = ("reward", "kl", "entropy", "characters", *self.metrics)
        part = {name: columns.get(name, unknown) for name in names}
        part["tokens"] = columns.get("length", unknown)
        part["set"] = np.array([self.sets.setdefault(by, len(self.sets)) for by in chunk.get("by")])
        for row in np.flatnonzero(part["set"] >= MAX_SETS)[:1]:
            raise RolloutError(f"{chunk.place(row)}: --by has over the limit of {MAX_SETS} values")
        part |= self._grade(chunk) if "response" in columns else self.grader.columns(chunk, None)
        if "log_probs_policy" in columns:
            part |= self._measure_tokens(chunk, part)
        self.samples.add(chunk, part)
        self.settings.update(chunk.settings)
        return part

    def _grade(self, chunk: Chunk) -> dict[str, NDArray[Any]]:
        (texts, grades), format = self.grader.grade(chunk), self.grader.format
        for text, well_formed in zip(texts, grades.well_formed, strict=True):
            self.formats["well formed" if well_formed else first_fault(text, format)] += 1
        lengths = [np.nan if text is None else len(text) for text in chunk.columns["response"]]
        part = self.grader.columns(chunk, grades)
        part["characters"] = np.array(lengths, np.float64)
        if is_gradable(chunk):
            self.statuses.update(grades.status)
        if grade_is_reward(chunk):
            part["reward"] = grades.correct
        return part

    def _measure_tokens(self, chunk: Chunk, logged: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
        policy = chunk.columns["log_probs_policy"]
        lengths, sums = policy.lengths, rk.sequence_sum(policy)
        own = {"tokens": lengths, "entropy": -sums / np.where(lengths, lengths, np.nan)}
        part = {name: np.where(np.isnan(logged[name]), own[name], logged[name]) for name in own}
        if "log_probs_reference" in chunk.columns:
            part["kl"] = response_kl(chunk)
        if "log_probs_updated" in chunk.columns:
            ratios = rk.importance_weights(chunk.columns["log_probs_updated"], policy).values
            self.ratios_outside += int(((ratios < CLIP_BAND[0]) | (ratios > CLIP_BAND[1])).sum())
            self.ratio_counts += np.histogram(ratios.clip(*RATIO_EDGES[[0, -1]]), RATIO_EDGES)[0]
        return part
