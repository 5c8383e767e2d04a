"""Reward functions for TRL's `GRPOTrainer(reward_funcs=...)`. Set options with `functools.partial`.

Nothing here imports TRL.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import rlhf_kernels as rk
from rlhf_kernels._grading.conversations import last_turn
from rlhf_kernels._grading.judging import Equivalent, Extract, Format, Match

__all__ = ["accuracy_reward", "format_reward"]

_Completion = str | Sequence[Mapping[str, Any]]


def accuracy_reward(
    completions: Sequence[_Completion],
    *,
    answer_column: str = "solution",
    think_prefilled: bool = False,
    equivalent: Equivalent | None = None,
    match: Match = "value",
    extract: Extract = "tags",
    rtol: float = 0.0,
    **columns: Any,
) -> list[float | None]:
    """Return 1 for a correct final answer, else 0; None, which TRL skips, for a bad reference.

    Args:
        completions: Strings, or conversations, of which the last assistant message is graded.
        answer_column: The dataset column that holds the reference answers.
        think_prefilled: As in `grade`, like `equivalent`, `match`, `extract` and `rtol`.
        columns: The dataset's columns, and whatever else the trainer passes.

    Examples:
        >>> accuracy_reward(["<answer>6</answer>"] * 3, solution=["6", "7", None])
        [1.0, 0.0, None]
    """
    given = {"match": match, "extract": extract, "rtol": rtol}
    options = _options(**given)
    columns |= {name: given[name] for name in given.keys() - options.keys()}
    if answer_column not in columns:
        raise ValueError(
            f"answer_column must name a dataset column, got {answer_column!r}; "
            f"the trainer passed {', '.join(columns) or 'none'}"
        )
    texts = _texts(completions, think_prefilled)
    grades = rk.grade(texts, columns[answer_column], equivalent=equivalent, **options)
    return [
        None if status == "bad_reference" else correct
        for correct, status in zip(grades.correct.tolist(), grades.status, strict=True)
    ]


def format_reward(
    completions: Sequence[_Completion],
    *,
    think_prefilled: bool = False,
    format: Format = "think_answer",
    **columns: Any,
) -> list[float]:
    """Return 1 for one `<think>` block, then one `<answer>` block and nothing else; otherwise 0.

    With `format="think"`, any non-blank text may follow the think block.

    Examples:
        >>> format_reward(["<think>2x=12</think><answer>6</answer>", "6"])
        [1.0, 0.0]
    """
    texts = _texts(completions, think_prefilled)
    grades = rk.grade(texts, [None] * len(texts), **_options(format=format))
    rewards: list[float] = grades.well_formed.tolist()
    return rewards


def _options(**given: Any) -> dict[str, Any]:
    """TRL passes each dataset column as a list, and a column may have an option's name."""
    return {name: value for name, value in given.items() if not isinstance(value, list)}


def _texts(completions: Sequence[_Completion], think_prefilled: bool) -> list[str]:
    if isinstance(completions, str):
        raise TypeError("completions must be a list, one entry per completion, got str")
    texts = []
    for index, completion in enumerate(completions):
        try:
            texts.append(last_turn(completion).from_the_start(think_prefilled))
        except TypeError as error:
            raise TypeError(f"{error} at completion {index}") from None
    return texts
