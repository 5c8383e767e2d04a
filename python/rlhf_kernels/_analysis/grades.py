"""Grades a file's responses, and decides whether those grades or the file's own verdicts hold."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

import rlhf_kernels as rk
from rlhf_kernels._grading.chat.conversations import last_turn
from rlhf_kernels._grading.extract.formats import TAGS
from rlhf_kernels._grading.grader import Extract, Format, Match
from rlhf_kernels._rollouts.chunk import Chunk, RolloutError
from rlhf_kernels._rollouts.json_file import try_loads
from rlhf_kernels._rollouts.texts import Rebuilt, Structured, text
from rlhf_kernels.grading import Grades

# Above this share of responses without an answer, a run may write its answers in another way.
MAX_UNANSWERED = 0.5


@dataclass(frozen=True)
class ChunkGrader:
    think_prefilled: bool
    match: Match
    extract: Extract
    format: Format
    rtol: float

    def __post_init__(self) -> None:
        self._grade([], [])  # refuses bad flags before a file is read

    def responses(self, chunk: Chunk) -> list[str]:
        """Each response's last turn, from its opening `<think>`, which may be the prompt's."""
        texts = []
        for row, cell in enumerate(chunk.columns["response"]):
            if isinstance(cell, Structured) and grade_is_reward(chunk):
                _refuse(chunk, row, "response", "text or a list of messages")
            plain = "" if cell is None or isinstance(cell, Structured) else cell
            turn = cell.last if isinstance(cell, Rebuilt) else last_turn(plain)
            texts.append(turn.from_the_start(self.think_prefilled))
        return texts

    def grade(self, chunk: Chunk, responses: list[str]) -> Grades:
        """A missing ground truth is a bad reference. So is an object, unless this is the reward."""
        answers: list[object] = []
        for row, cell in enumerate(chunk.get("ground_truth")):
            answers.append(cell and _reference(cell))
            if cell and answers[-1] is None and grade_is_reward(chunk):
                _refuse(chunk, row, "ground_truth", "text, a number or a list of those")
        return self._grade(responses, answers)

    def what_is_lacking(self) -> str:
        if self.extract == "line":
            return r"no <answer> block, \boxed{} or answer line to grade"
        return (
            r"no <answer> block or \boxed{} to grade; "
            "--extract line also reads a line like '#### 18'"
        )

    def _grade(self, responses: list[str], answers: list[object]) -> Grades:
        return rk.grade(
            responses,
            answers,
            match=self.match,
            extract=self.extract,
            format=self.format,
            rtol=self.rtol,
        )


def is_gradable(chunk: Chunk) -> bool:
    return "response" in chunk.columns and "ground_truth" in chunk.columns


def grade_is_reward(chunk: Chunk) -> bool:
    return "reward" not in chunk.columns and is_gradable(chunk)


def _reference(cell: str) -> str | list[str | None] | None:
    """A ground truth as `grade` takes it: text, or a list of alternatives. None for an object."""
    if not isinstance(cell, Structured):
        return cell
    options = try_loads(cell.encode())
    is_flat = isinstance(options, list) and not any(isinstance(x, (list, dict)) for x in options)
    return list(map(text, options)) if is_flat else None


def _refuse(chunk: Chunk, row: int, name: str, expected: str) -> NoReturn:
    came = reprlib.repr(str(chunk.columns[name][row]))
    raise RolloutError(f"{chunk.place(row)}: {name} must be {expected} to be graded, got {came}")


class Accuracy:
    """Sees each chunk's grades, then says where they hold: nowhere if verdicts are `named`."""

    def __init__(self, grader: ChunkGrader, named: bool) -> None:
        self.named, self._tags = named, TAGS[grader.format]
        # Whether the grades stand in for a missing reward, and whether any response has the tags.
        self.grades_are_rewards = self.uses_tags = False
        self._tasks: dict[tuple[str | None, str | None], int] = {}

    def tasks(self, chunk: Chunk) -> NDArray[np.int64]:
        """Number each response's data set: its value of --by together with its data_source."""
        names = zip(chunk.get("by"), chunk.get("data_source"), strict=True)
        return np.array([self._tasks.setdefault(name, len(self._tasks)) for name in names])

    def add(self, chunk: Chunk, responses: list[str], grades: Grades) -> dict[str, NDArray[Any]]:
        """Return the chunk's columns `graded` and `answered`, with NaN where there is no grade."""
        self.grades_are_rewards |= grade_is_reward(chunk)
        self.uses_tags = self.uses_tags or any(t in text for text in responses for t in self._tags)
        is_judged = is_gradable(chunk) and not self.named
        graded = grades.correct if is_judged else np.full(chunk.size, np.nan)
        answered = np.array(grades.status) != "no_answer"
        return {"graded": graded, "answered": np.where(np.isnan(graded), np.nan, answered)}

    def grades_hold(self, columns: Mapping[str, NDArray[Any]]) -> NDArray[np.bool_]:
        """For each response, whether `grade` can read the task of its data set.

        `columns` has those of `add`, the `step`, the `task` from `tasks`, and the file's own
        verdict as `logged`.
        """
        holds = np.zeros(len(columns["task"]), bool)
        in_order = np.lexsort((columns["step"], columns["task"]))
        for rows in np.split(in_order, 1 + np.flatnonzero(np.diff(columns["task"][in_order]))):
            accepted = columns["logged"][rows] >= 1
            missed = accepted & (columns["graded"][rows] != 1)
            misses_most = missed.sum() > MAX_UNANSWERED * accepted.sum()
            holds[rows] = not misses_most and self._finds_answers(columns["answered"][rows])
        return holds

    def _finds_answers(self, answered: NDArray[Any]) -> bool:
        """A run with rewards of its own may write its answers in a way that `grade` misses."""
        if not len(answered := answered[~np.isnan(answered)]):
            return False
        tenths = np.array_split(answered, np.clip(len(answered) // 20, 1, 10))
        at_times = any(1 - part.mean() <= MAX_UNANSWERED for part in tenths)
        return at_times or self.grades_are_rewards or (self.uses_tags and bool(answered.any()))
