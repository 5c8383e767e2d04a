"""What `eval` computes: pass@k and majority accuracy, by our grades or a file's own verdicts."""

from __future__ import annotations

import re
import warnings
from typing import Any

import numpy as np

import rlhf_kernels as rk
from rlhf_kernels._analysis.grades import FileGrader, grades_hold, is_gradable, refuse_verdicts
from rlhf_kernels._analysis.intervals import interval
from rlhf_kernels._analysis.words import counted
from rlhf_kernels._rollouts.chunk import RolloutError
from rlhf_kernels._rollouts.groups import NO_GROUP
from rlhf_kernels._rollouts.reading import Reading

_USUAL_K = 8
_MAX_DISPUTED = 0.1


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
        raise ValueError("no session's last output has a ground truth or a verdict")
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
    scores["majority"][np.bincount(stats.group, ~responses.graded[rows]) > 0] = np.nan
    counts = {"responses": stats.size, "prompts": np.ones(len(firsts))}
    counts["no_answer"] = np.bincount(stats.group, responses.unanswered[rows])

    members: dict[str, list[int]] = {}
    for group, row in enumerate(firsts if reading.is_named("by") else []):
        members.setdefault(responses.sets[row], []).append(group)
    return {
        "all": _summary(counts, scores, slice(None)),
        "by": {n: _summary(counts, scores, members[n]) for n in sorted(members, key=_natural)},
    }


def _natural(name: str) -> list[tuple[int, str]]:
    """Step 9 before step 10."""
    return [(len(part) * part.isdecimal(), part) for part in re.split(r"(\d+)", name)]


def _summary(counts: dict[str, Any], scores: dict[str, Any], groups: Any) -> dict[str, Any]:
    summary: dict[str, Any] = {name: int(count[groups].sum()) for name, count in counts.items()}
    for name, score in scores.items():
        known = score[groups][~np.isnan(score[groups])]
        figures = (float(known.mean()), *interval(known)) if len(known) else (None, None, None)
        summary[name] = dict(zip(("value", "low", "high"), figures, strict=True))
    return summary


def _note(message: str) -> None:
    warnings.warn(message, stacklevel=1)


class _Responses:
    """Each public attribute has one entry per response."""

    def __init__(self, reading: Reading, grader: FileGrader) -> None:
        self.extracted: list[str | None] = []
        self.sets: list[str] = []
        parts = []
        # The place of the first response of each data set in each chunk.
        places: dict[int, str] = {}
        files: dict[tuple[int | None, int], str] = {}
        for file, chunk in reading:
            is_graded = is_gradable(chunk) and not grader.has_verdicts
            grades = grader.grade(chunk)[1] if is_graded else None
            parts.append(part := grader.columns(chunk, grades))
            refuse_verdicts(chunk, part["logged"] % 1 > 0)
            for row in np.unique(part["task"], return_index=True)[1].tolist():
                places[len(self.sets) + row] = chunk.place(row)
            self.extracted += grades.extracted if grades else [None] * chunk.size
            self.sets += ["null" if by is None else by for by in chunk.get("by")]
            steps = np.asarray(chunk.get("step")).tolist()
            for step, prompt in zip(steps, chunk.get("prompt"), strict=True):
                if prompt and files.setdefault((step, hash(prompt)), file) != file:
                    _note("a prompt in several files counts once in each; to pool them, use cat")
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        if (count := len(np.unique(columns["step"]))) > 1 and not reading.is_named("by"):
            _note(f"{count:,} steps are averaged; --by step shows each")
        self.graded = grades_hold(columns)
        self.correct = np.where(self.graded, columns["graded"], columns["logged"])
        self.unanswered = columns["answered"] == 0
        self._check_each_set(columns["task"], places, grader)
        self._explain(columns, dict(list(reading.keys)), grader)

    def _check_each_set(self, task: Any, places: dict[int, str], grader: FileGrader) -> None:
        """A reward is never taken for a verdict: it may pay for the format alone."""
        is_judged = np.bincount(task, ~np.isnan(self.correct)) > 0
        for row in (row for row in places if not is_judged[task[row]]):
            cause = "no verdict, nor a response and a ground_truth to grade"
            if lost := self.unanswered[task == task[row]].sum():
                cause = f"{lost:,} responses, even paid ones, have {grader.what_is_lacking()}"
            raise RolloutError(
                f"{places[row]}: {cause}; name the verdicts, even if they are the reward, with "
                "--column correct=KEY, or grade with --column "
                + ("reward=" if lost else "response=KEY and ground_truth=KEY")
            )

    def _explain(self, columns: dict[str, Any], keys: dict[str, str], grader: FileGrader) -> None:
        if taken := np.count_nonzero(~self.graded & ~np.isnan(self.correct)):
            _note(
                f"{taken:,} responses are not graded, so have no majority: "
                f"correct is where {keys['correct']} is 1"
            )
        if missing := np.isnan(self.correct).sum():
            _note(f"left out {counted(missing, 'response')} with no ground truth or verdict")
        if lost := (self.unanswered & self.graded).sum():
            _note(f"counted as wrong: {counted(lost, 'response')} with {grader.what_is_lacking()}")
        name, own = ("correct", "logged") if "correct" in keys else ("reward", "reward")
        disputed = (np.maximum(columns[own], 0) == 1 - self.correct) & self.graded
        if disputed.sum() > _MAX_DISPUTED * self.graded.sum():
            _note(
                f"{keys[name]} disputes {counted(disputed.sum(), 'grade')}; "
                "--column correct=KEY takes a file's own verdicts"
            )
