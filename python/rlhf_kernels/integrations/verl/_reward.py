"""`grade` in the shape of verl's custom reward function."""

from __future__ import annotations

import math
from collections.abc import Callable

import rlhf_kernels as rk


def compute_score(
    data_source: object,
    solution_str: str,
    ground_truth: object,
    extra_info: object = None,
    *,
    format_weight: float = 0.0,
    think_prefilled: bool = False,
    equivalent: Callable[[str, str], bool] | None = None,
    **unused: object,
) -> dict[str, float]:
    """Grade one response: `score` = `acc` + format_weight * `format`, each of those 0 or 1.

    verl has no missing reward, and a NaN would spread through the batch. So an unusable
    `ground_truth` gives `acc` 0 and `bad_reference` 1.

    Args:
        think_prefilled: As in `grade`, like `equivalent`.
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
        [solution_str], [ground_truth], think_prefilled=think_prefilled, equivalent=equivalent
    )
    correct, well_formed = float(grades.status[0] == "correct"), float(grades.well_formed[0])
    return {
        "score": correct + format_weight * well_formed,
        "acc": correct,
        "format": well_formed,
        "bad_reference": float(grades.status[0] == "bad_reference"),
    }
