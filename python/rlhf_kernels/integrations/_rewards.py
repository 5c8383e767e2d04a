"""The score of one response, for the trainers whose reward is a single number."""

from __future__ import annotations

import difflib
import functools
from typing import Any

import rlhf_kernels as rk
from rlhf_kernels._call.options import number
from rlhf_kernels._grading.chat.conversations import last_turn, read_prompt
from rlhf_kernels._grading.grader import prompts_for
from rlhf_kernels._grading.references import alternatives
from rlhf_kernels._grading.voting import ballot

# What a user may set. All but the first are as in `grade`.
OPTIONS = ("format_weight", "think_prefilled", "equivalent", "match", "extract", "format", "rtol")


@functools.lru_cache(maxsize=256)
def refuse_misspelt(keyword: str, options: tuple[str, ...]) -> None:
    """Trainers pass keywords of their own, so we ignore one unless it is nearly an option."""
    if keyword not in options and (meant := difflib.get_close_matches(keyword, options, 1, 0.85)):
        raise TypeError(f"there is no option {keyword!r}: did you mean {meant[0]!r}?")


def score(
    response: object,
    reference: object,
    prompt: object,
    *,
    format_weight: float = 0.0,
    think_prefilled: bool | None = None,
    with_pred: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """`score` = `acc` + format_weight * `format`, for the assistant's last turn.

    These trainers have no missing reward, and a NaN would spread through the batch. So an unusable
    reference gives `acc` 0 and `bad_reference` 1.
    """
    format_weight = number("format_weight", format_weight)
    problem, opens = read_prompt(prompt)
    text = last_turn(response).from_the_start(opens if think_prefilled is None else think_prefilled)
    grades = rk.grade([text], [reference], prompts=prompts_for(options, [problem]), **options)
    correct, well_formed = float(grades.status[0] == "correct"), float(grades.well_formed[0])
    result: dict[str, Any] = {
        "score": correct + format_weight * well_formed,
        "acc": correct,
        "format": well_formed,
        "no_answer": float(grades.status[0] == "no_answer"),
        "bad_reference": float(grades.status[0] == "bad_reference"),
    }
    if with_pred:
        references = alternatives(reference, "reference")
        result["pred"] = ballot(grades.extracted[0], references, bool(correct))
    return result
