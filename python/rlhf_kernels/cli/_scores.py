"""A chunk's rewards and groups, as `advantages` and `report` both need them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

import rlhf_kernels as rk
from rlhf_kernels._rollouts.chunk import Chunk

if TYPE_CHECKING:
    from rlhf_kernels.grading import Grades

NO_GROUP = -1


def grade(chunk: Chunk, think_prefilled: bool) -> Grades:
    """A missing response has no answer, and a missing ground truth is a bad reference."""
    responses = [text or "" for text in chunk.columns["response"]]
    answers = chunk.columns.get("ground_truth", [None] * chunk.size)
    return rk.grade(responses, answers, think_prefilled=think_prefilled)


def is_gradable(chunk: Chunk) -> bool:
    return "response" in chunk.columns and "ground_truth" in chunk.columns


class Groups:
    """Numbers the groups: the responses to one prompt in one step of one file."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[str, int | None, str], int] = {}

    def of(self, chunk: Chunk, file: str) -> NDArray[np.int64]:
        """Each response's group, by `prompt_id`, else by `prompt`; NO_GROUP if that is missing."""
        columns, numbers = chunk.columns, self._numbers
        labels = columns.get("prompt_id", columns.get("prompt", [None] * chunk.size))
        steps = columns["step"].tolist() if "step" in columns else [None] * chunk.size
        groups = [
            NO_GROUP if label is None else numbers.setdefault((file, step, label), len(numbers))
            for step, label in zip(steps, labels, strict=True)
        ]
        return np.array(groups, np.int64)
