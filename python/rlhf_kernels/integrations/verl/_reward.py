"""`grade` in the shape of verl's custom reward function."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rlhf_kernels._grading.chat.conversations import is_prompt
from rlhf_kernels._grading.grader import Equivalent, Extract, Format, Match
from rlhf_kernels.integrations._rewards import OPTIONS, refuse_misspelt, score

# Where in `extra_info` verl's agent loop, or a data set's own script, may have put the prompt.
_PROMPT_KEYS = ("raw_prompt", "question", "problem", "raw_problem", "prompt")


def compute_score(
    data_source: object,
    solution_str: str,
    ground_truth: object,
    extra_info: object = None,
    *,
    format_weight: float = 0.0,
    think_prefilled: bool = False,
    equivalent: Equivalent | None = None,
    match: Match = "solved",
    extract: Extract = "line",
    format: Format = "think_answer",
    rtol: float = 0.0,
    with_pred: bool = False,
    **unused: object,
) -> dict[str, Any]:
    """Grade one response: `score` = `acc` + format_weight * `format`, each of those 0 or 1.

    verl has no missing reward, and a NaN would spread through the batch. So an unusable
    `ground_truth` gives `acc` 0 and `bad_reference` 1.

    Args:
        data_source: The dataset's name, which verl passes. It is not used.
        solution_str: The decoded rollout. Of several turns, the assistant's last is graded.
        ground_truth: The reference: a string, a number, or a list of alternatives, which may be
            the `target` of a dict.
        extra_info: The row's other data. Its `raw_prompt`, `question`, `problem`, `raw_problem` or
            `prompt` is taken for the prompt.
        format_weight: What a well-formed response earns besides its accuracy.
        think_prefilled: The prompt ended with `<think>`, so each response starts inside it.
        equivalent: Your own judge of the answers that have another value, as in `grade`.
        match: What is right: "solved", "value" or "exact", as in `grade`.
        extract: Where the answer is: "line", "tags" or a callable, as in `grade`.
        format: What is well formed: "think_answer" or "think", as in `grade`.
        rtol: How far a number may be from its reference, as a share of the reference.
        with_pred: Add `pred`, the string that verl's maj@k votes on: the answer, spelled alike for
            equal values where that is cheap, and empty if there is none.
        unused: What else verl's reward managers pass. A misspelt option raises TypeError.

    Returns:
        A dict of `score`, `acc`, `format`, `no_answer`, `bad_reference` and, if asked for, `pred`.

    Examples:
        >>> compute_score("math", "<think>2x=12</think><answer>6</answer>", "6", format_weight=0.5)
        {'score': 1.5, 'acc': 1.0, 'format': 1.0, 'no_answer': 0.0, 'bad_reference': 0.0}
        >>> compute_score("math", "<answer>0.50</answer>", "6", with_pred=True)["pred"]
        '1/2'
    """
    for keyword in unused:
        refuse_misspelt(keyword, (*OPTIONS, "with_pred"))
    return score(
        solution_str,
        ground_truth,
        _prompt(extra_info),
        format_weight=format_weight,
        think_prefilled=think_prefilled or None,
        equivalent=equivalent,
        match=match,
        extract=extract,
        format=format,
        rtol=rtol,
        with_pred=with_pred,
    )


def _prompt(extra_info: object) -> object:
    """A data set may keep anything under these names, so what is no prompt is passed over."""
    row = extra_info if isinstance(extra_info, Mapping) else {}
    return next(filter(is_prompt, map(row.get, _PROMPT_KEYS)), None)
