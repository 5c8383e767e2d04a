"""The one rule by which `eval` and `report` keep our grades, or take a file's own verdicts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._analysis.grades import ChunkGrader, grade_is_reward, is_gradable
from rlhf_kernels._grading.extract.formats import TAGS
from rlhf_kernels._rollouts.chunk import Chunk
from rlhf_kernels.grading import Grades

# Above this share of responses without an answer, a run may write its answers in another way.
MAX_UNANSWERED = 0.5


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
