"""One pass over the files of a report. It keeps a few numbers per response, and no tokens."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

import rlhf_kernels as rk
from rlhf_kernels._analysis.grades import FileGrader, grade_is_reward, grades_hold, is_gradable
from rlhf_kernels._analysis.kl import response_kl
from rlhf_kernels._analysis.samples import Samples
from rlhf_kernels._analysis.words import counted
from rlhf_kernels._grading.extract.formats import TAGS, first_fault
from rlhf_kernels._logs.restarts import repeats_throughout, undone
from rlhf_kernels._logs.steps import Log
from rlhf_kernels._rollouts.chunk import Chunk, RolloutError
from rlhf_kernels._rollouts.reading import Reading
from rlhf_kernels._rollouts.stream import display_name

_CLIP = rk.PPOClip()
CLIP_BAND = (1 - _CLIP.low, 1 + _CLIP.high)
RATIO_EDGES = np.linspace(0.5, 1.5, 51)
MAX_SETS = 100
# What a dump may have logged.
FIGURES = ("length", "entropy", "kl", "correct", "validation")


class Survey:
    """`metrics` has the key of each extra column."""

    def __init__(self, reading: Reading, grader: FileGrader, metrics: Mapping[str, str]) -> None:
        self.grader, self.groups, self.metrics = grader, reading.groups, metrics
        self.settings: dict[str, float] = {}
        self.ratio_counts = np.zeros(len(RATIO_EDGES) - 1, np.int64)
        self.ratios_outside = 0
        self.formats: Counter[str] = Counter()
        self.uses_tags = False
        self.statuses: Counter[str] = Counter()
        self.samples = Samples()
        # The number of each value of --by, as `samples` knows it.
        self.sets: dict[str | None, int] = {}
        self.length_unit = "tokens"
        # Whether a row is a step of a log, and not a response.
        self.is_log = False
        # Every row's figures, NaN where unknown. Its "set" is a place in `largest_sets`.
        self.columns = self._joined(self._parts(reading))

    def _parts(self, reading: Reading) -> list[dict[str, NDArray[Any]]]:
        parts, files = [], {}
        for file, chunk in reading:
            parts.append(self._add(chunk))
            files[isinstance(chunk, Log)] = display_name(file)
            if len(files) > 1:
                raise ValueError(
                    f"{files[True]} is a log of steps, but {files[False]} holds responses; "
                    "report on each by itself"
                )
        self.is_log = True in files
        # A run that was resumed may have several logs, whose names need not sort by time.
        if self.is_log:
            parts.sort(key=lambda part: (part["step"].min(), part["step"].max()))
        return parts

    def _joined(self, parts: list[dict[str, NDArray[Any]]]) -> dict[str, NDArray[Any]]:
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        parts.clear()
        if np.isnan(columns["tokens"]).sum() > np.isnan(columns["characters"]).sum():
            self.length_unit = "characters"
        largest_first = np.argsort(-np.bincount(columns["set"]), kind="stable")
        self.largest_sets = [list(self.sets)[number] for number in largest_first]
        columns["set"] = largest_first.argsort()[columns["set"]]
        holds, verdicts = grades_hold(columns), columns["logged"]
        columns["length"] = columns[self.length_unit]
        columns["accuracy"] = np.where(holds, columns.pop("graded"), verdicts)
        columns["answered"] = np.where(holds, columns["answered"], np.isin(verdicts, (0, 1)))
        self.is_log = self.is_log and self._drop_undone(columns)
        return columns if self.is_log else columns | {"group": self.groups.or_alone()}

    def _drop_undone(self, columns: dict[str, NDArray[Any]]) -> bool:
        """Returns False, and drops nothing, if the rows turn out to be responses."""
        names = ("reward", "accuracy", "validation", "length", "entropy", "kl", *self.metrics)
        step, known = columns["step"], ~np.isnan([columns[name] for name in names]).T
        sets = [np.flatnonzero(columns["set"] == place) for place in range(len(self.sets))]
        if repeats_throughout(step[sets[0]][known[sets[0], known.sum(0).argmax()]]):
            return False
        lost = np.zeros_like(known)
        for rows in sets:
            lost[rows] = undone(step[rows], known[rows])
        for name, is_lost in zip(names, lost.T, strict=True):
            columns[name] = np.where(is_lost, np.nan, columns[name])
        if len(steps := step[lost.any(1)]):
            warnings.warn(
                f"steps repeat, as after a restart: left out {counted(len(steps), 'earlier row')}, "
                f"of steps {steps.min():.0f} to {steps.max():.0f}",
                stacklevel=1,
            )
            columns["step"] = np.where(lost.any(1) & (lost == known).all(1), np.nan, step)
        return True

    def _add(self, chunk: Chunk) -> dict[str, NDArray[Any]]:
        columns, unknown = chunk.columns, np.full(chunk.size, np.nan)
        names = ("validation", "kl", "entropy", "characters", *self.metrics)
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
        self.uses_tags = self.uses_tags or any(tag in x for x in texts for tag in TAGS[format])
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
