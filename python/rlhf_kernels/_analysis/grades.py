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
from rlhf_kernels._grading.grader import prompts_for
from rlhf_kernels._grading.references import targets
from rlhf_kernels._rollouts.chunk import Chunk, RolloutError
from rlhf_kernels._rollouts.json_file import try_loads
from rlhf_kernels._rollouts.texts import Rebuilt, Structured, Unanswered, text
from rlhf_kernels.grading import Grades

# Above this share of responses without an answer, a run may write its answers in another way.
MAX_UNANSWERED = 0.5


class FileGrader:
    """Grades chunk after chunk, with the options of `grade`.

    No grade counts if the user has named a column of verdicts.
    """

    def __init__(self, has_verdicts: bool, think_prefilled: bool, **options: Any) -> None:
        rk.grade([], [], **options)  # refuses bad flags before a file is read
        self.has_verdicts, self.format = has_verdicts, options["format"]
        self._think_prefilled, self._options = think_prefilled, options
        # Whether the grades stand in for a missing reward.
        self.grades_are_rewards = False
        self._tasks: dict[str | None, int] = {}

    def grade(self, chunk: Chunk) -> tuple[list[str], Grades]:
        """Each response's last turn, from its opening `<think>`, and the grades of those.

        A missing ground truth is a bad reference. So is an object, unless this is the reward.
        """
        is_reward, texts, answers = grade_is_reward(chunk), [], []
        prompts = list(map(_read_prompt, chunk.get("prompt")))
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
        problems = prompts_for(self._options, [problem for problem, _ in prompts])
        return texts, rk.grade(texts, answers, prompts=problems, **self._options)

    def columns(self, chunk: Chunk, grades: Grades | None) -> dict[str, NDArray[Any]]:
        """What `grades_hold` needs, with NaN where unknown. `logged` is the file's own verdict."""
        graded = answered = unknown = np.full(chunk.size, np.nan)
        if grades and is_gradable(chunk) and not self.has_verdicts:
            graded = grades.correct
            answered = np.where(np.isnan(graded), np.nan, np.array(grades.status) != "no_answer")
        tasks = [self._tasks.setdefault(x, len(self._tasks)) for x in chunk.get("data_source")]
        step, reward, logged = (
            chunk.columns.get(x, unknown) for x in ("step", "reward", "correct")
        )
        refuse_verdicts(chunk, abs(logged) > 1)
        return {
            "task": np.array(tasks),
            "step": step,
            "reward": reward,
            "logged": np.maximum(logged, 0),
            "graded": graded,
            "answered": answered,
        }

    def what_is_lacking(self) -> str:
        if self._options["extract"] == "line":
            return r"no <answer> block, \boxed{} or answer line to grade"
        return (
            r"no <answer> block or \boxed{} to grade; "
            "--extract line also reads a line like '#### 18'"
        )


def grades_hold(columns: Mapping[str, NDArray[Any]]) -> NDArray[np.bool_]:
    """For each response, whether it has a grade, and `grade` can read the task of its data set."""
    holds: NDArray[np.bool_] = ~np.isnan(columns["graded"])
    in_order = np.lexsort((columns["step"], columns["task"]))
    in_order = in_order[holds[in_order]]
    for rows in np.split(in_order, 1 + np.flatnonzero(np.diff(columns["task"][in_order]))):
        logged, graded, reward = (columns[name][rows] for name in ("logged", "graded", "reward"))
        if not np.isnan(logged).all():
            holds[rows] = (graded[logged == 1] == 0).sum() <= MAX_UNANSWERED * (logged == 1).sum()
        elif len(answered := columns["answered"][rows][reward > 0]):
            # If we can read the answers in any part of the run, the task is gradable.
            tenths = np.array_split(answered, np.clip(len(answered) // 20, 1, 10))
            holds[rows] = any(1 - part.mean() <= MAX_UNANSWERED for part in tenths)
    return holds


def refuse_verdicts(chunk: Chunk, is_bad: NDArray[np.bool_]) -> None:
    for row in np.flatnonzero(is_bad)[:1]:
        raise RolloutError(
            f"{chunk.place(row)}: {chunk.keys['correct']} is {chunk.columns['correct'][row]:g}, "
            "which is neither right (1) nor wrong (0 or -1); name the verdicts with "
            "--column correct=KEY, or none with --column correct="
        )


def is_gradable(chunk: Chunk) -> bool:
    return "response" in chunk.columns and "ground_truth" in chunk.columns


def grade_is_reward(chunk: Chunk) -> bool:
    return "reward" not in chunk.columns and is_gradable(chunk)


def _read_prompt(cell: str | None) -> tuple[str, bool]:
    problem, opens = read_prompt(cell)
    return problem, opens and not isinstance(cell, Unanswered)


def _reference(cell: str) -> str | list[str | None] | None:
    """A ground truth as `grade` takes it: text, or a list of alternatives. None for an object."""
    if not isinstance(cell, Structured):
        return cell
    options: Any = targets(try_loads(cell.encode()))
    options = options if isinstance(options, list) else [options]
    is_flat = not any(isinstance(x, (list, dict)) for x in options)
    return list(map(text, options)) if is_flat else None


def _refuse(chunk: Chunk, row: int, name: str, expected: str) -> NoReturn:
    came = reprlib.repr(str(chunk.columns[name][row]))
    raise RolloutError(f"{chunk.place(row)}: {name} must be {expected} to be graded, got {came}")
