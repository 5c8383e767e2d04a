"""Reward functions for TRL's `GRPOTrainer(reward_funcs=...)`. Set options with `functools.partial`.

Nothing here imports TRL.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import rlhf_kernels as rk

__all__ = ["accuracy_reward", "format_reward"]

_Completion = str | Sequence[Mapping[str, Any]]


def accuracy_reward(
    completions: Sequence[_Completion],
    *,
    answer_column: str = "solution",
    think_prefilled: bool = False,
    equivalent: Callable[[str, str], bool] | None = None,
    **columns: Any,
) -> list[float | None]:
    """Return 1 for a correct final answer, else 0; None, which TRL skips, for a bad reference.

    Args:
        completions: Strings, or conversations, of which the last assistant message is graded.
        answer_column: The dataset column that holds the reference answers.
        think_prefilled: As in `grade`, like `equivalent`.
        columns: The dataset's columns, and whatever else the trainer passes.

    Examples:
        >>> accuracy_reward(["<answer>6</answer>"] * 3, solution=["6", "7", None])
        [1.0, 0.0, None]
    """
    if answer_column not in columns:
        raise ValueError(
            f"answer_column must name a dataset column, got {answer_column!r}; "
            f"the trainer passed {', '.join(columns) or 'none'}"
        )
    grades = rk.grade(
        _texts(completions, think_prefilled), columns[answer_column], equivalent=equivalent
    )
    return [
        None if status == "bad_reference" else correct
        for correct, status in zip(grades.correct.tolist(), grades.status, strict=True)
    ]


def format_reward(
    completions: Sequence[_Completion], *, think_prefilled: bool = False, **columns: Any
) -> list[float]:
    """Return 1 for one `<think>` block, then one `<answer>` block and nothing else; otherwise 0.

    Examples:
        >>> format_reward(["<think>2x=12</think><answer>6</answer>", "6"])
        [1.0, 0.0]
    """
    texts = _texts(completions, think_prefilled)
    rewards: list[float] = rk.grade(texts, [None] * len(texts)).well_formed.tolist()
    return rewards


def _texts(completions: Sequence[_Completion], think_prefilled: bool) -> list[str]:
    """Each completion as the model's whole turn, from its opening `<think>` if it has one."""
    if isinstance(completions, str):
        raise TypeError("completions must be a list, one entry per completion, got str")
    texts = []
    for index, completion in enumerate(completions):
        thinking, text = _read(completion, index)
        if thinking is not None:
            texts.append(f"<think>{thinking}</think>{text}")
        else:
            texts.append("<think>" + text if think_prefilled else text)
    return texts


def _read(completion: object, index: int) -> tuple[str | None, str]:
    """The thinking, if a chat template's parser has split it off, and the rest of the text."""
    if isinstance(completion, str):
        return None, completion
    if not isinstance(completion, Sequence) or not all(isinstance(m, Mapping) for m in completion):
        raise TypeError(
            "completions must hold strings or lists of messages, "
            f"got {type(completion).__name__} at completion {index}"
        )
    replies = [message for message in completion if message.get("role", "assistant") == "assistant"]
    last = replies[-1] if replies else {}
    content = last.get("content") or ""  # a bare tool call has none
    if isinstance(content, list) and all(isinstance(part, Mapping) for part in content):
        content = "".join(part.get("text") or "" for part in content)
    if not isinstance(content, str):
        raise TypeError(
            "a message's content must be a string or a list of parts, "
            f"got {type(content).__name__} at completion {index}"
        )
    return last.get("reasoning_content") or last.get("thinking") or None, content
