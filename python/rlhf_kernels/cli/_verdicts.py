"""Which responses are correct, for `eval`: by grading them, or else by what the file says."""

from __future__ import annotations

import warnings
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._rollouts.chunk import Chunk, RolloutError
from rlhf_kernels._scoring.grader import MAX_UNANSWERED, Grader, is_gradable, misses_most
from rlhf_kernels.cli._reading import Reading

_MAX_DISPUTED = 0.1
_TO_GRADE = "to grade, name --column response=KEY and ground_truth=KEY"


def note(message: str) -> None:
    warnings.warn(message, stacklevel=1)


@dataclass
class _Part:
    """The responses of one data set in one file, which are all judged in one way."""

    rows: list[int] = field(default_factory=list)
    # The key of the file's own verdicts, and why they cannot be used, if so.
    key: str = ""
    fault: str = ""
    is_reward: bool = True


class Verdicts:
    """Each public attribute has one entry a response."""

    def __init__(self, reading: Reading, grader: Grader) -> None:
        self.extracted: list[str | None] = []
        self.sets: list[str] = []
        self._grader, self._is_named = grader, bool(reading.renames.get("correct"))
        parts: defaultdict[tuple[str | None, ...], _Part] = defaultdict(_Part)
        grades, logs = [], []
        steps: set[int | None] = set()
        files: dict[tuple[int | None, int], str] = {}
        for file, chunk in reading:
            grades.append(self._grade(chunk))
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
                part.key, part.is_reward = chunk.keys.get(name, ""), name == "reward"
                if not part.fault and (not part.key or (abs(value) > 0 and abs(value) != 1)):
                    part.fault = _fault(chunk.place(row), part.key, value)
                steps.add(step)
                if prompt and files.setdefault((step, hash(prompt)), file) != file:
                    note("a prompt in several files counts once in each; to pool them, use cat")
        if len(steps) > 1 and "by" not in chunk.keys:
            note(f"{len(steps):,} steps are averaged; --by step shows each")
        self.correct, self.graded = np.concatenate(grades), np.ones(len(self.sets), bool)
        self._settle(list(parts.values()), np.maximum(np.concatenate(logs), 0))

    def _grade(self, chunk: Chunk) -> NDArray[np.float64]:
        if self._is_named or not is_gradable(chunk):
            self.extracted += [None] * chunk.size
            return np.full(chunk.size, np.nan)
        grades = self._grader.grade(chunk, self._grader.responses(chunk))
        self.extracted += grades.extracted
        return grades.correct

    def _settle(self, parts: list[_Part], logged: NDArray[np.float64]) -> None:
        unanswered = np.array([answer is None for answer in self.extracted])
        for part in parts:
            rows = part.rows
            has_grades = not np.isnan(self.correct[rows]).all()
            # A reward may be at fault itself, so it overrules only where no answer was found.
            found = ~unanswered[rows] if part.is_reward else self.correct[rows] == 1
            if not has_grades and part.fault:
                raise RolloutError(part.fault)
            if not has_grades or (misses_most(found, logged[rows]) and not part.fault):
                self.correct[rows], self.graded[rows] = logged[rows], False
                why = ", most of which grading does not recognise" * has_grades
                note(f"not graded, so with no majority: correct is where {part.key} is 1{why}")
            elif (
                not part.fault
                and np.mean(abs(self.correct[rows] - logged[rows]) == 1) > _MAX_DISPUTED
            ):
                note(f"the grades often differ from {part.key}; --column correct=KEY overrules")
        if missing := np.isnan(self.correct).sum():
            note(f"{missing:,} responses have no ground truth or verdict, and are left out")
        if (lost := (unanswered & self.graded).sum()) > MAX_UNANSWERED * self.graded.sum():
            note(
                f"{lost:,} responses count as wrong, having {self._grader.what_is_lacking()}; "
                "--column correct=KEY takes a file's own verdicts"
            )


def _fault(place: str, key: str, value: float) -> str:
    if not key:
        return f"{place}: no ground truth, reward or verdict; {_TO_GRADE}"
    return (
        f"{place}: {key} is {value:g}, which is neither right (1) nor wrong (0 or -1); "
        f"name a verdict with --column correct=KEY or, {_TO_GRADE}"
    )
