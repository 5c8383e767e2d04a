"""What `eval` computes: pass@k and majority accuracy, by our grades or a file's own verdicts."""

from __future__ import annotations

import re
import warnings
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

import rlhf_kernels as rk
from rlhf_kernels._analysis.grades import MAX_UNANSWERED, FileGrader
from rlhf_kernels._analysis.intervals import interval
from rlhf_kernels._rollouts.chunk import RolloutError
from rlhf_kernels._rollouts.groups import NO_GROUP
from rlhf_kernels._rollouts.reading import Reading

_USUAL_K = 8
_MAX_DISPUTED = 0.1
_TO_OVERRULE = "--column correct=KEY overrules, and --by KEY judges each data set by itself"
_TO_GRADE = "to grade, name --column response=KEY and ground_truth=KEY"


def evaluate(reading: Reading, grader: FileGrader, ks: list[int] | None) -> dict[str, Any]:
    """The figures of "all" responses, and of each value that they are "by"."""
    responses = _Responses(reading, grader)
    correct, groups = reading.groups.counted(responses.correct), reading.groups.or_alone()
    if lone := np.count_nonzero(reading.groups.numbers == NO_GROUP):
        _note(
            f"{lone:,} responses have no prompt_id or prompt, and count as a prompt each; "
            "name one with --column prompt_id=KEY"
        )
    rows = np.flatnonzero(~np.isnan(correct))
    if not len(rows):
        raise ValueError("no response has a ground truth or a verdict to evaluate by")
    correct, stats = correct[rows], rk.group_stats(correct[rows], groups[rows])

    usual = int(np.bincount(stats.size).argmax())
    scores = {}
    for k in ks or sorted({1, min(usual, _USUAL_K), usual}):
        scores[f"pass@{k}"] = rk.pass_at_k(correct, stats.group, k)
        if short := np.count_nonzero(stats.size < k):
            _note(f"pass@{k} leaves out {short:,} of {len(stats.size):,} prompts, which have fewer")
    winners = rk.majority_vote([responses.extracted[row] for row in rows], stats.group)
    firsts = rows[np.unique(stats.group, return_index=True)[1]]
    scores["majority"] = np.where(winners < 0, 0.0, correct[winners])
    scores["majority"][~responses.graded[firsts]] = np.nan

    members: dict[str, list[int]] = {}
    for group, row in enumerate(firsts if reading.is_named("by") else []):
        members.setdefault(responses.sets[row], []).append(group)
    return {
        "all": _summary(stats.size, scores, slice(None)),
        "by": {n: _summary(stats.size, scores, members[n]) for n in sorted(members, key=_natural)},
    }


def _natural(name: str) -> list[tuple[int, str]]:
    """Step 9 before step 10."""
    return [(len(part) * part.isdecimal(), part) for part in re.split(r"(\d+)", name)]


def _summary(sizes: NDArray[Any], scores: dict[str, NDArray[Any]], groups: Any) -> dict[str, Any]:
    summary: dict[str, Any] = {"responses": int(sizes[groups].sum()), "prompts": len(sizes[groups])}
    for name, score in scores.items():
        known = score[groups][~np.isnan(score[groups])]
        figures = (float(known.mean()), *interval(known)) if len(known) else (None, None, None)
        summary[name] = dict(zip(("value", "low", "high"), figures, strict=True))
    return summary


def _note(message: str) -> None:
    warnings.warn(message, stacklevel=1)


@dataclass
class _Part:
    """The responses of one file that share their data_source and their value of --by."""

    rows: list[int] = field(default_factory=list)
    # The key of the file's own verdicts, and why they cannot be used, if so.
    key: str = ""
    fault: str = ""


class _Responses:
    """Each public attribute has one entry a response."""

    def __init__(self, reading: Reading, grader: FileGrader) -> None:
        self.extracted: list[str | None] = []
        self.sets: list[str] = []
        self._grader = grader
        parts: defaultdict[tuple[str | None, ...], _Part] = defaultdict(_Part)
        chunks, logs = [], []
        steps: set[int | None] = set()
        files: dict[tuple[int | None, int], str] = {}
        for file, chunk in reading:
            is_graded = "response" in chunk.columns and not grader.has_verdicts
            grades = grader.grade(chunk)[1] if is_graded else None
            self.extracted += grades.extracted if grades else [None] * chunk.size
            chunks.append(grader.columns(chunk, grades))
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
                    _note("a prompt in several files counts once in each; to pool them, use cat")
        if len(steps) > 1 and "by" not in chunk.keys:
            _note(f"{len(steps):,} steps are averaged; --by step shows each")
        columns = {name: np.concatenate([one[name] for one in chunks]) for name in chunks[0]}
        self.correct, self.graded = columns["graded"], grader.grades_hold(columns)
        self._settle(list(parts.values()), np.maximum(np.concatenate(logs), 0))

    def _settle(self, parts: list[_Part], logged: NDArray[np.float64]) -> None:
        """Where there are no grades that hold, take the file's verdicts, or else its rewards."""
        unanswered = np.array([answer is None for answer in self.extracted])
        for part in parts:
            rows = part.rows
            has_grades = not np.isnan(self.correct[rows]).all()
            if has_grades and self.graded[rows[0]]:
                disputed = np.mean(abs(self.correct[rows] - logged[rows]) == 1)
                if disputed > _MAX_DISPUTED and not part.fault:
                    _note(f"the grades often differ from {part.key}; {_TO_OVERRULE}")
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
            _note(f"not graded, so with no majority: correct is where {part.key} is 1{why}")
        if missing := np.isnan(self.correct).sum():
            _note(f"{missing:,} responses have no ground truth or verdict, and are left out")
        if (lost := (unanswered & self.graded).sum()) > MAX_UNANSWERED * self.graded.sum():
            _note(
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
