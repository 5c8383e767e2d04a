"""Reward functions for TRL's `GRPOTrainer(reward_funcs=...)`. Set options with `functools.partial`.

Nothing here imports TRL.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import rlhf_kernels as rk
from rlhf_kernels._grading.chat.conversations import last_turn, was_taken_apart
from rlhf_kernels._grading.chat.decoded import Decoder
from rlhf_kernels._grading.grader import Equivalent, Extract, Format, Match
from rlhf_kernels.integrations._rewards import refuse_misspelt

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
    tokenizer: Any = None,
    **columns: Any,
) -> list[float | None]:
    """Return 1 for a correct final answer, else 0; None, which TRL skips, for a bad reference.

    Args:
        completions: Strings, or conversations, of which the last assistant message is graded.
        answer_column: The dataset column that holds the reference answers.
        think_prefilled: The prompt ended with `<think>`, so each response starts inside it.
        equivalent: Your own judge of the answers that would otherwise be wrong, as in `grade`.
        match: Compare by "value", or "exact" spelling, as in `grade`.
        extract: Where the answer is: "tags", "line" or a callable, as in `grade`.
        rtol: How far a number may be from its reference, as a share of the reference.
        tokenizer: The policy's tokenizer or processor. With it, `completion_ids` are graded.
            Without it, a message that TRL has parsed is taken to have thought before its content.
        columns: The dataset's columns, and whatever else the trainer passes.

    Examples:
        >>> accuracy_reward(["<answer>6</answer>"] * 3, solution=["6", "7", None])
        [1.0, 0.0, None]
    """
    options: dict[str, Any] = {
        "equivalent": equivalent,
        "match": match,
        "extract": extract,
        "rtol": rtol,
    }
    others = {
        "answer_column": answer_column,
        "think_prefilled": think_prefilled,
        "tokenizer": tokenizer,
    }
    _check_keywords(options | others, columns)
    if answer_column not in columns:
        raise ValueError(
            f"answer_column must name a dataset column, got {answer_column!r}; "
            f"the trainer passed {', '.join(columns) or 'none'}"
        )
    texts, _ = _texts(completions, think_prefilled, tokenizer, columns)
    grades = rk.grade(texts, columns[answer_column], **options)
    return [
        None if status == "bad_reference" else correct
        for correct, status in zip(grades.correct.tolist(), grades.status, strict=True)
    ]


def format_reward(
    completions: Sequence[_Completion],
    *,
    think_prefilled: bool = False,
    format: Format = "think_answer",
    tokenizer: Any = None,
    **columns: Any,
) -> list[float]:
    """Return 1 for each well-formed completion, else 0.

    With `tools=` or a response template, TRL parses each completion into a message that has lost
    the order of its blocks. Such a message raises ValueError, unless `tokenizer` is given.

    Args:
        completions: Strings, or conversations, of which the last assistant message is judged.
        think_prefilled: The prompt ended with `<think>`, so each response starts inside it.
        format: "think_answer" is one `<think>` block, then one `<answer>` block and nothing else.
            With "think", any non-blank text may follow the think block.
        tokenizer: The policy's tokenizer or processor. With it, `completion_ids` are judged.
        columns: The dataset's columns, and whatever else the trainer passes.

    Examples:
        >>> format_reward(["<think>2x=12</think><answer>6</answer>", "6"])
        [1.0, 0.0]
    """
    options = {"think_prefilled": think_prefilled, "format": format, "tokenizer": tokenizer}
    _check_keywords(options, columns)
    texts, in_order = _texts(completions, think_prefilled, tokenizer, columns)
    if tokenizer is None and not all(in_order):
        raise ValueError(
            f"TRL has parsed completion {in_order.index(False)}, which loses the order of its "
            "blocks: use functools.partial(format_reward, tokenizer=tokenizer)"
        )
    grades = rk.grade(texts, [None] * len(texts), format=format)
    rewards: list[float] = (grades.well_formed * in_order).tolist()
    return rewards


def _check_keywords(options: Mapping[str, Any], columns: Mapping[str, Any]) -> None:
    """TRL passes each dataset column as a list, which takes the place of an option of that name."""
    for name, value in options.items():
        if isinstance(value, list):
            raise TypeError(f"the dataset column {name!r} overrides that option: rename the column")
    for name, value in columns.items():
        if not isinstance(value, list):
            refuse_misspelt(name, tuple(options))


def _texts(
    completions: Sequence[_Completion],
    think_prefilled: bool,
    tokenizer: Any,
    columns: Mapping[str, Any],
) -> tuple[list[str], list[bool]]:
    """Each completion's last turn, and whether its blocks are in the order they were written."""
    if isinstance(completions, str):
        raise TypeError("completions must be a list, one entry per completion, got str")
    decoder = None if tokenizer is None else Decoder(tokenizer)
    ids = _completion_ids(columns, len(completions)) if decoder else []
    texts, in_order = [], []
    for index, completion in enumerate(completions):
        try:
            turn = last_turn(completion)
            generated = decoder.last_turn(completion, ids[index]) if decoder else None
        except TypeError as error:
            raise TypeError(f"{error} at completion {index}") from None
        texts.append((generated or turn).from_the_start(think_prefilled))
        in_order.append(generated is not None or not was_taken_apart(completion))
    return texts, in_order


def _completion_ids(columns: Mapping[str, Any], count: int) -> list[Sequence[int]]:
    ids = columns.get("completion_ids")
    if ids is None or len(ids) != count:
        raise ValueError(
            f"tokenizer needs completion_ids, one list per completion ({count}), "
            f"got {None if ids is None else len(ids)}"
        )
    return [row.tolist() if hasattr(row, "tolist") else row for row in ids]
