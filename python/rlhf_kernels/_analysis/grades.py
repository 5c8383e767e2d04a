"""Grades a file's responses, and decides whether those grades or the file's own verdicts hold."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

import rlhf_kernels as rk
from rlhf_kernels._grading.chat.conversations import last_turn, read_prompt
from rlhf_kernels._grading.chat.replies import own_text
from rlhf_kernels._grading.extract.formats import TAGS
from rlhf_kernels._grading.grader import prompts_for
from rlhf_kernels._grading.references import targets
from rlhf_kernels._rollouts.chunk import Chunk, RolloutError
from rlhf_kernels._rollouts.json_file import try_loads
from rlhf_kernels._rollouts.texts import Rebuilt, Structured, text
from rlhf_kernels.grading import Grades

# Above this share of responses without an answer, a run may write its answers in another way.
MAX_UNANSWERED = 0.5


class FileGrader:
    """Grades chunk after chunk, with the options of `grade`, and then says where the grades hold.

    They hold nowhere if the user has named a column of verdicts.
    """

    def __init__(self, has_verdicts: bool, think_prefilled: bool, **options: Any) -> None:
        rk.grade([], [], **options)  # refuses bad flags before a file is read
        self.has_verdicts, self.format = has_verdicts, options["format"]
        self._think_prefilled, self._options = think_prefilled, options
        # Whether the grades stand in for a missing reward, and whether any response has the tags.
        self.grades_are_rewards = self.uses_tags = False
        self._tasks: dict[tuple[str | None, str | None], int] = {}

    def grade(self, chunk: Chunk) -> tuple[list[str], Grades]:
        """Each response's last turn, from its opening `<think>`, and the grades of those.

        A missing ground truth is a bad reference. So is an object, unless this is the reward.
        """
        is_reward, texts, answers = grade_is_reward(chunk), [], []
        prompts = list(map(read_prompt, chunk.get("prompt")))
        for row, cell in enumerate(chunk.columns["response"]):
            if isinstance(cell, Structured) and is_reward:
                _refuse(chunk, row, "response", "text or a list of messages")
            plain = "" if cell is None or isinstance(cell, Structured) else cell
            turn = cell.last if isinstance(cell, Rebuilt) else last_turn(plain)
            texts.append(own_text(turn.from_the_start(self._think_prefilled or prompts[row][1])))
        for row, cell in enumerate(chunk.get("ground_truth")):
            answers.append(cell and _reference(cell))
            if cell and answers[-1] is None and is_reward:
                _refuse(chunk, row, "ground_truth", "text, a number or a list of those")
        self.grades_are_rewards |= is_reward
        self.uses_tags = self.uses_tags or any(tag in x for x in texts for tag in TAGS[self.format])
        problems = prompts_for(self._options, [problem for problem, _ in prompts])
        return texts, rk.grade(texts, answers, prompts=problems, **self._options)

    def columns(self, chunk: Chunk, grades: Grades | None) -> dict[str, NDArray[Any]]:
        """What `grades_hold` needs, with NaN where unknown. `logged` is the file's own verdict."""
        graded = answered = unknown = np.full(chunk.size, np.nan)
        if grades and is_gradable(chunk) and not self.has_verdicts:
            graded = grades.correct
            answered = np.where(np.isnan(graded), np.nan, np.array(grades.status) != "no_answer")
        # A response's task is its value of --by together with its data_source.
        names = zip(chunk.get("by"), chunk.get("data_source"), strict=True)
        task = np.array([self._tasks.setdefault(name, len(self._tasks)) for name in names])
        step, logged = (chunk.columns.get(name, unknown) for name in ("step", "correct"))
        return {
            "task": task,
            "step": step,
            "logged": logged,
            "graded": graded,
            "answered": answered,
        }

    def grades_hold(self, columns: Mapping[str, NDArray[Any]]) -> NDArray[np.bool_]:
        """For each response, whether `grade` can read the task of its data set."""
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

    def what_is_lacking(self) -> str:
        if self._options["extract"] == "line":
            return r"no <answer> block, \boxed{} or answer line to grade"
        return (
            r"no <answer> block or \boxed{} to grade; "
            "--extract line also reads a line like '#### 18'"
        )


def is_gradable(chunk: Chunk) -> bool:
    return "response" in chunk.columns and "ground_truth" in chunk.columns


def grade_is_reward(chunk: Chunk) -> bool:
    return "reward" not in chunk.columns and is_gradable(chunk)


def _reference(cell: str) -> str | list[str | None] | None:
    """A ground truth as `grade` takes it: text, or a list of alternatives. None for an object."""
    if not isinstance(cell, Structured):
        return cell
    options: Any = targets(try_loads(cell.encode()))
    if isinstance(options, str):
        return options
    is_flat = isinstance(options, list) and not any(isinstance(x, (list, dict)) for x in options)
    return list(map(text, options)) if is_flat else None


def _refuse(chunk: Chunk, row: int, name: str, expected: str) -> NoReturn:
    came = reprlib.repr(str(chunk.columns[name][row]))
    raise RolloutError(f"{chunk.place(row)}: {name} must be {expected} to be graded, got {came}")
