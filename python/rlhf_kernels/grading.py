"""Verifiable rewards: check a response's final answer and format, and penalise its length."""

import math
from collections.abc import Callable, Iterable, Mapping, Set
from decimal import Decimal
from numbers import Rational, Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels import _core
from rlhf_kernels._arrays import tensors
from rlhf_kernels._arrays.call import run
from rlhf_kernels._arrays.options import number
from rlhf_kernels._arrays.types import Array, Responses
from rlhf_kernels._grading.answers import THINK, boxes, final_answer, is_well_formed
from rlhf_kernels._grading.numerals import same_number

Status = Literal["correct", "wrong", "no_answer", "bad_reference"]
Equivalent = Callable[[str, str], bool]

_SCORES: dict[Status, float] = {
    "correct": 1.0,
    "wrong": 0.0,
    "no_answer": 0.0,
    "bad_reference": math.nan,
}


class Grades(NamedTuple):
    """One entry per response in each field."""

    correct: NDArray[np.float64]
    well_formed: NDArray[np.float64]
    extracted: list[str | None]
    status: list[Status]


def grade(
    responses: Iterable[str],
    answers: Iterable[object],
    *,
    think_prefilled: bool = False,
    equivalent: Equivalent | None = None,
) -> Grades:
    r"""Check each response's final answer against a reference, and separately its format.

    Well formed is one non-blank `<think>...</think>`, then one non-blank `<answer>...</answer>`,
    with only whitespace around them (the format of DeepSeek-R1).

    The answer is read from what follows the last `</think>`: the last closed `<answer>` block,
    else the last closed `\boxed{...}`. A box inside the block is unwrapped. A response that never
    thinks is read whole, and one whose thinking never ends has no answer. Numbers compare as exact
    rationals, anything else as trimmed text. Time is linear in the text, and any thread may call.

    Args:
        responses: The generated texts, without the prompt or an end-of-text token.
        answers: One reference per response, a string or a number. None, NaN, an infinite number
            and a blank string are bad references.
        think_prefilled: The prompt ended with `<think>`, so each response starts inside it.
        equivalent: Called as `equivalent(extracted, answer)`, with two strings, on the answers
            that would otherwise be wrong. What it raises is not caught.

    Returns:
        `correct` and `well_formed`, float64 arrays of 0 and 1; `extracted`, each answer's text or
        None; and `status`, each "correct", "wrong", "no_answer" or "bad_reference". A bad
        reference makes `correct` NaN, which the group functions take as a missing reward.

    Examples:
        >>> grades = grade(
        ...     [r"<think>2x=12</think><answer>\boxed{6}</answer>", r"So \boxed{0.5}", "<think>6"],
        ...     [6, "1/2", "6"],
        ... )
        >>> grades.correct.tolist(), grades.well_formed.tolist()
        ([1.0, 1.0, 0.0], [1.0, 0.0, 0.0])
        >>> grades.extracted, grades.status
        (['6', '0.5', None], ['correct', 'correct', 'no_answer'])
    """
    texts = _one_per_response("responses", responses)
    references = _one_per_response("answers", answers)
    if len(texts) != len(references):
        raise ValueError(
            f"answers must have one entry per response ({len(texts)}), got {len(references)}"
        )
    if equivalent is not None and not callable(equivalent):
        raise TypeError(f"equivalent must be a callable or None, got {type(equivalent).__name__}")

    well_formed, extracted, status = [], [], []
    for index, (text, reference) in enumerate(zip(texts, references, strict=True)):
        if not isinstance(text, str):
            raise TypeError(
                f"responses must hold strings, got {type(text).__name__} at response {index}"
            )
        response = THINK + text if think_prefilled else text
        answer = final_answer(response)
        well_formed.append(is_well_formed(response))
        extracted.append(answer)
        status.append(_judge(answer, _reference_text(reference, index), equivalent))
    correct = np.array([_SCORES[verdict] for verdict in status], np.float64)
    return Grades(correct, np.array(well_formed, np.float64), extracted, status)


def overlong_penalty(lengths: Responses, *, limit: float, buffer: float) -> Array:
    """Return a reward of 0 up to limit - buffer tokens, falling linearly to -1 at limit.

    This is the soft overlong punishment of DAPO. Past `limit` it stays at -1.

    Args:
        lengths: Each response's number of tokens.
        limit: The length at which the penalty is full, usually the generation limit.
        buffer: How many tokens before `limit` the penalty starts; above 0 and at most `limit`.

    Examples:
        >>> overlong_penalty([10, 80, 90, 100, 120], limit=100, buffer=20).tolist()
        [0.0, 0.0, -0.5, -1.0, -1.0]
    """
    limit = number("limit", limit, 0.0, above=True)
    buffer = number("buffer", buffer, 0.0, limit, above=True)
    return run(_core.overlong_penalty, {"lengths": lengths}, limit=limit, buffer=buffer)[0]


def _one_per_response(name: str, values: Iterable[object]) -> list[object]:
    if isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Iterable):
        raise TypeError(
            f"{name} must be a sequence, one entry per response, got {type(values).__name__}"
        )
    column: Any = values
    if tensors.is_tensor(column):
        tensors.check(column, name)
        array = tensors.to_numpy(column)
        return list(array if array.dtype.kind == "f" else array.tolist())
    # Widened to a Python float, the float32 0.1 would no longer be one tenth.
    if hasattr(column, "__array__") and (array := np.asarray(column)).dtype in ("f2", "f4"):
        return list(array)
    return list(column.to_pylist() if hasattr(column, "to_pylist") else column)


def _reference_text(reference: object, index: int) -> str:
    """The reference as trimmed text, empty if it is missing."""
    if isinstance(reference, str):
        return _unboxed(reference)
    if reference is None:
        return ""
    if isinstance(reference, Decimal):
        return str(reference) if reference.is_finite() else ""
    if isinstance(reference, Real):
        # str() gives a float's shortest decimal, so that 0.1 means one tenth.
        return str(reference) if isinstance(reference, Rational) or math.isfinite(reference) else ""
    raise TypeError(
        "answers must hold strings, numbers or None, "
        f"got {type(reference).__name__} at response {index}"
    )


def _unboxed(reference: str) -> str:
    """Several different boxes are one answer, such as an equation's roots."""
    found = boxes(reference)
    if not found:
        return reference.strip()
    filled = list(filter(None, found))
    is_one_number = filled and all(same_number(box, filled[-1]) for box in filled[:-1])
    return filled[-1] if is_one_number else ", ".join(filled)


def _judge(answer: str | None, reference: str, equivalent: Equivalent | None) -> Status:
    if not reference:
        return "bad_reference"
    if answer is None:
        return "no_answer"
    if answer == reference or same_number(answer, reference):
        return "correct"
    return "correct" if equivalent is not None and equivalent(answer, reference) else "wrong"
