"""Which responses are correct, for `eval`: by grading them, or else by what the file says."""

from __future__ import annotations

import warnings
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._analysis.accuracy import MAX_UNANSWERED, Referee
from rlhf_kernels._analysis.grades import Grader
from rlhf_kernels._rollouts.chunk import Chunk, RolloutError
from rlhf_kernels.cli._reading import Reading

_MAX_DISPUTED = 0.1
_TO_OVERRULE = "--column correct=KEY overrules, and --by KEY judges each data set by itself"
_TO_GRADE = "to grade, name --column response=KEY and ground_truth=KEY"


def note(message: str) -> None:
    warnings.warn(message, stacklevel=1)


@dataclass
class _Part:
    """The responses of one file that share their data_source and their value of --by."""

    rows: list[int] = field(default_factory=list)
    # The key of the file's own verdicts, and why they cannot be used, if so.
    key: str = ""
    fault: str = ""


class Verdicts:
    """Each public attribute has one entry a response."""

    def __init__(self, reading: Reading, grader: Grader) -> None:
        self.extracted: list[str | None] = []
        self.sets: list[str] = []
        self._grader, self._referee = grader, Referee(grader, reading.is_named("correct"))
        parts: defaultdict[tuple[str | None, ...], _Part] = defaultdict(_Part)
        chunks, logs = [], []
        steps: set[int | None] = set()
        files: dict[tuple[int | None, int], str] = {}
        for file, chunk in reading:
            chunks.append(self._grade(chunk))
            name = "correct" if "correct" in chunk.columns else "reward"
            logs.append(logged := chunk.columns.get(name, np.full(chunk.size, np.nan)))
            sources = chunk.get("data_source")
            cells = logged.tolist(), np.asarray(chunk.get("step")).tolist(), chunk.get("prompt")
            for row, (by, value, step, prompt) in enumerate(
                zip(chunk.get("by"), *cells, strict=True)
            ):
                self.sets.append("null" if by is None else by)
                part = parts[file, by, sources[row]]
                part.rows.append(len(self.sets) - 1)
                part.key = chunk.keys.get(name, "")
                if not part.fault and (not part.key or (abs(value) > 0 and abs(value) != 1)):
                    part.fault = _fault(chunk.place(row), part.key, value)
                steps.add(step)
                if prompt and files.setdefault((step, hash(prompt)), file) != file:
                    note("a prompt in several files counts once in each; to pool them, use cat")
        if len(steps) > 1 and "by" not in chunk.keys:
            note(f"{len(steps):,} steps are averaged; --by step shows each")
        columns = {name: np.concatenate([one[name] for one in chunks]) for name in chunks[0]}
        self.correct, self.graded = columns["graded"], self._referee.grades_hold(columns)
        self._settle(list(parts.values()), np.maximum(np.concatenate(logs), 0))

    def _grade(self, chunk: Chunk) -> dict[str, NDArray[Any]]:
        """The columns that the referee needs."""
        unknown = np.full(chunk.size, np.nan)
        columns = {
            "task": self._referee.tasks(chunk),
            "step": chunk.columns.get("step", unknown),
            "logged": chunk.columns.get("correct", unknown),
        }
        if self._referee.named or "response" not in chunk.columns:
            self.extracted += [None] * chunk.size
            return columns | {"graded": unknown, "answered": unknown}
        responses = self._grader.responses(chunk)
        grades = self._grader.grade(chunk, responses)
        self.extracted += grades.extracted
        return columns | self._referee.add(chunk, responses, grades)

    def _settle(self, parts: list[_Part], logged: NDArray[np.float64]) -> None:
        """Where there are no grades that hold, take the file's verdicts, or else its rewards."""
        unanswered = np.array([answer is None for answer in self.extracted])
        for part in parts:
            rows = part.rows
            has_grades = not np.isnan(self.correct[rows]).all()
            if has_grades and self.graded[rows[0]]:
                disputed = np.mean(abs(self.correct[rows] - logged[rows]) == 1)
                if disputed > _MAX_DISPUTED and not part.fault:
                    note(f"the grades often differ from {part.key}; {_TO_OVERRULE}")
                continue
            if part.fault:
                is_unread = has_grades and unanswered[rows].mean() > MAX_UNANSWERED
                advice = (
                    f"most responses have {self._grader.what_is_lacking()}"
                    if is_unread
                    else _TO_GRADE
                )
                raise RolloutError(f"{part.fault}; {advice}")
            self.correct[rows], self.graded[rows] = logged[rows], False
            why = ", most of which grading does not recognise" * has_grades
            note(f"not graded, so with no majority: correct is where {part.key} is 1{why}")
        if missing := np.isnan(self.correct).sum():
            note(f"{missing:,} responses have no ground truth or verdict, and are left out")
        if (lost := (unanswered & self.graded).sum()) > MAX_UNANSWERED * self.graded.sum():
            note(
                f"{lost:,} responses count as wrong, having {self._grader.what_is_lacking()}; "
                "--column correct=KEY takes a file's own verdicts"
            )


def _fault(place: str, key: str, value: float) -> str:
    if not key:
        return f"{place}: no ground truth, reward or verdict"
    return (
        f"{place}: {key} is {value:g}, which is neither right (1) nor wrong (0 or -1); "
        "name a verdict with --column correct=KEY"
    )
