"""Reward functions for `GRPOTrainer(reward_funcs=...)`. Set options with `functools.partial`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import rlhf_kernels as rk
from rlhf_kernels._grading.chat.conversations import last_turn, read_prompt, was_taken_apart
from rlhf_kernels._grading.chat.decoded import Decoder
from rlhf_kernels._grading.grader import Equivalent, Extract, Format, Match, prompts_for
from rlhf_kernels.integrations._rewards import refuse_misspelt

_Completion = str | Sequence[Mapping[str, Any]]


def accuracy_reward(
    completions: Sequence[_Completion],
    *,
    answer_column: str = "solution",
    think_prefilled: bool = False,
    equivalent: Equivalent | None = None,
    match: Match = "solved",
    extract: Extract = "line",
    rtol: float = 0.0,
    tokenizer: Any = None,
    **columns: Any,
) -> list[float | None]:
    """Return 1 for a correct final answer, else 0; None, which TRL skips, for a bad reference.

    Args:
        completions: Strings, or conversations, of which the last assistant message is graded.
        answer_column: The dataset column that holds the reference answers.
        think_prefilled: Each response starts inside its thinking. So does one whose prompt, in the
            tokenizer's chat template, ends with `<think>` or another family's mark.
        equivalent: Your own judge of the answers that have another value, as in `grade`.
        match: What is right: "solved", "value" or "exact", as in `grade`.
        extract: Where the answer is: "line", "tags" or a callable, as in `grade`.
        rtol: How far a number may be from its reference, as a share of the reference.
        tokenizer: The policy's tokenizer or processor, by default the calling trainer's. With one,
            `completion_ids` are graded. Without, a message that TRL has parsed is taken to have
            thought before its content.
        columns: The dataset's columns, and whatever else the trainer passes. Its `prompts` go to
            `grade`, and its `log_metric` is given `no_answer`, the share of completions with none.
            Its `log_extra` is given the references as `solution`, for TRL's dump of completions.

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
    texts, _, problems = _texts(
        completions, think_prefilled, _tokenizer(tokenizer, columns), columns
    )
    grades = rk.grade(
        texts, columns[answer_column], prompts=prompts_for(options, problems), **options
    )
    if texts and (log_metric := columns.get("log_metric")):
        log_metric("no_answer", grades.status.count("no_answer") / len(texts))
    if (log_extra := columns.get("log_extra")) and not _logs_solution(_trainer(columns)):
        log_extra("solution", list(columns[answer_column]))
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
    the order of its blocks. Without a tokenizer, such a message raises ValueError.

    Args:
        completions: Strings, or conversations, of which the last assistant message is judged.
        think_prefilled: As in `accuracy_reward`.
        format: "think_answer" is one `<think>` block, then one `<answer>` block and nothing else.
            With "think", any non-blank text may follow the think block.
        tokenizer: As in `accuracy_reward`.
        columns: The dataset's columns, and whatever else the trainer passes.

    Examples:
        >>> format_reward(["<think>2x=12</think><answer>6</answer>", "6"])
        [1.0, 0.0]
    """
    options = {"think_prefilled": think_prefilled, "format": format, "tokenizer": tokenizer}
    _check_keywords(options, columns)
    tokenizer = _tokenizer(tokenizer, columns)
    texts, in_order, _ = _texts(completions, think_prefilled, tokenizer, columns)
    if tokenizer is None and not all(in_order):
        raise ValueError(
            f"TRL has parsed completion {in_order.index(False)}, which loses the order of its "
            "blocks: use functools.partial(format_reward, tokenizer=tokenizer)"
        )
    grades = rk.grade(texts, [None] * len(texts), format=format, extract="tags")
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


def _trainer(columns: Mapping[str, Any]) -> Any:
    """TRL passes neither its tokenizer nor the prompts as rendered, but it does pass a method."""
    return getattr(columns.get("log_metric"), "__self__", None)


def _logs_solution(trainer: Any) -> bool:
    """Whether another reward does. Logged twice, the column is out of step on several ranks."""
    others = (getattr(one, "func", one) for one in getattr(trainer, "reward_funcs", ()))
    has_trls = any(getattr(x, "__module__", "") == "trl.rewards.accuracy_rewards" for x in others)
    return has_trls or "solution" in getattr(trainer, "_pending_extra_logs", ())


def _tokenizer(given: Any, columns: Mapping[str, Any]) -> Any:
    return getattr(_trainer(columns), "processing_class", None) if given is None else given


def _prompts(count: int, tokenizer: Any, columns: Mapping[str, Any]) -> list[tuple[str, bool]]:
    """Each prompt's text, and whether it or its chat template opens the thinking."""
    prompts = columns.get("prompts")
    if prompts is None:
        return [("", False)] * count
    if len(prompts) != count:
        raise ValueError(
            f"prompts must have one entry per completion ({count}), got {len(prompts)}"
        )
    settings = getattr(_trainer(columns), "chat_template_kwargs", {})
    read, rendered = [], {}
    for prompt in prompts:
        problem, opens = read_prompt(prompt)
        if isinstance(prompt, list) and getattr(tokenizer, "chat_template", None):
            if problem not in rendered:
                rendered[problem] = tokenizer.apply_chat_template(
                    prompt, add_generation_prompt=True, tokenize=False, **settings
                )
            opens = read_prompt(rendered[problem])[1]
        read.append((problem, opens))
    return read


def _texts(
    completions: Sequence[_Completion],
    think_prefilled: bool,
    tokenizer: Any,
    columns: Mapping[str, Any],
) -> tuple[list[str], list[bool], list[str]]:
    """Each completion's last turn, whether its blocks are in their own order, and its prompt."""
    if isinstance(completions, str):
        raise TypeError("completions must be a list, one entry per completion, got str")
    decoder = None if tokenizer is None else Decoder(tokenizer)
    ids = _completion_ids(columns, len(completions)) if decoder else []
    prompts = _prompts(len(completions), tokenizer, columns)
    texts, in_order = [], []
    for index, completion in enumerate(completions):
        try:
            turn = last_turn(completion)
            generated = decoder.last_turn(completion, ids[index]) if decoder else None
        except TypeError as error:
            raise TypeError(f"{error} at completion {index}") from None
        texts.append((generated or turn).from_the_start(think_prefilled or prompts[index][1]))
        in_order.append(generated is not None or not was_taken_apart(completion))
    return texts, in_order, [problem for problem, _ in prompts]


def _completion_ids(columns: Mapping[str, Any], count: int) -> list[Sequence[int]]:
    ids = columns.get("completion_ids")
    if ids is None or len(ids) != count:
        raise ValueError(
            f"tokenizer needs completion_ids, one list per completion ({count}), "
            f"got {None if ids is None else len(ids)}"
        )
    return [row.tolist() if hasattr(row, "tolist") else row for row in ids]
