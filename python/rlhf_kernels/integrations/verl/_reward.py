"""`grade` in the shape of verl's custom reward function."""

from __future__ import annotations

import math

import rlhf_kernels as rk
from rlhf_kernels._grading.conversations import last_turn
from rlhf_kernels._grading.judging import Equivalent, Extract, Format, Match


def compute_score(
    data_source: object,
    solution_str: str,
    ground_truth: object,
    extra_info: object = None,
    *,
    format_weight: float = 0.0,
    think_prefilled: bool = False,
    equivalent: Equivalent | None = None,
    match: Match = "value",
    extract: Extract = "tags",
    format: Format = "think_answer",
    rtol: float = 0.0,
    **unused: object,
) -> dict[str, float]:
    """Grade one response: `score` = `acc` + format_weight * `format`, each of those 0 or 1.

    verl has no missing reward, and a NaN would spread through the batch. So an unusable
    `ground_truth` gives `acc` 0 and `bad_reference` 1.

    Args:
        solution_str: The decoded rollout. Of several turns, the assistant's last is graded.
        think_prefilled: As in `grade`, like `equivalent`, `match`, `extract`, `format` and `rtol`.
        unused: What else verl's reward managers pass.

    Examples:
        >>> compute_score("math", "<think>2x=12</think><answer>6</answer>", "6", format_weight=0.5)
        {'score': 1.5, 'acc': 1.0, 'format': 1.0, 'bad_reference': 0.0}
    """
    if not isinstance(format_weight, (int, float)):
        raise TypeError(f"format_weight must be a number, got {type(format_weight).__name__}")
    if not math.isfinite(format_weight):
        raise ValueError(f"format_weight must be a finite number, got {format_weight!r}")
    grades = rk.grade(
        [last_turn(solution_str).from_the_start(think_prefilled)],
        [ground_truth],
        equivalent=equivalent,
        match=match,
        extract=extract,
        format=format,
        rtol=rtol,
    )
    correct, well_formed = float(grades.status[0] == "correct"), float(grades.well_formed[0])
    return {
        "score": correct + format_weight * well_formed,
        "acc": correct,
        "format": well_formed,
        "bad_reference": float(grades.status[0] == "bad_reference"),
    }
