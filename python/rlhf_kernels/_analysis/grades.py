"""Grades a chunk's responses, under the commands' flags."""

from __future__ import annotations

import reprlib
from dataclasses import dataclass
from typing import NoReturn

import rlhf_kernels as rk
from rlhf_kernels._grading.chat.conversations import last_turn
from rlhf_kernels._grading.grader import Extract, Format, Match
from rlhf_kernels._rollouts.chunk import Chunk, RolloutError
from rlhf_kernels._rollouts.json_file import try_loads
from rlhf_kernels._rollouts.texts import Rebuilt, Structured, text
from rlhf_kernels.grading import Grades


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
