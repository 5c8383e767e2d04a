"""Verifiable rewards: check a response's final answer and format, and penalise its length."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels import _core
from rlhf_kernels._call.columns import one_per_response
from rlhf_kernels._call.options import choice, number
from rlhf_kernels._call.run import run
from rlhf_kernels._grading.chat.conversations import read_prompt
from rlhf_kernels._grading.chat.replies import own_text
from rlhf_kernels._grading.compare.answers import Answer
from rlhf_kernels._grading.extract import formats
from rlhf_kernels._grading.grader import (
    Equivalent,
    Extract,
    Format,
    Grader,
    Match,
    Status,
    tolerance,
)
from rlhf_kernels._grading.references import alternatives, reference_text
from rlhf_kernels._torch.opaque import opaque
from rlhf_kernels._typing import A, Responses

_SCORES: dict[Status, float] = {
    "correct": 1.0,
    "wrong": 0.0,
    "no_answer": 0.0,
    "bad_reference": math.nan,
}


class Grades(NamedTuple):
    """What `grade` returns, with one entry per response in each field.

    Attributes:
        correct: 1 or 0; NaN where the reference is bad.
        well_formed: 1 if the response has the format asked for, else 0.
        extracted: The answer's text, or None.
        status: "correct", "wrong", "no_answer" or "bad_reference".
    """

    correct: NDArray[np.float64]
    well_formed: NDArray[np.float64]
    extracted: list[str | None]
    status: list[Status]


@opaque
def grade(
    responses: Iterable[str],
    answers: Iterable[object],
    *,
    think_prefilled: bool = False,
    equivalent: Equivalent | None = None,
    match: Match = "solved",
    extract: Extract = "line",
    prompts: Iterable[object] | None = None,
    format: Format = "think_answer",
    rtol: float = 0.0,
) -> Grades:
    r"""Check each response's final answer against a reference, and separately its format.

    The answer is read from what follows the thinking, and never from a tool's output, in any model
    family's marks. A response that never thinks is read whole, and one whose thinking never ends
    has no answer. The work is bounded whatever the text holds, and any thread may call.

    Args:
        responses: The generated texts, without the prompt.
        answers: One reference per response: a string, a number, or a list of alternatives. A
            worked solution stands for its boxes, or for what follows its final `####`. None, NaN,
            an infinite number, a blank string and an empty list are bad references.
        think_prefilled: Each response starts inside its thinking. So does one whose entry in
            `prompts` ends with `<think>` or another family's mark.
        equivalent: Called as `equivalent(extracted, answer)`, with two strings, on the answers
            that do not have the reference's value. What it raises is not caught.
        match: "solved" asks for the reference's value, worked out as far as the reference is.
            "value" compares as `same_answer` does. "exact" compares plain numbers as rationals,
            and anything else as trimmed text.
        extract: "line" takes the last statement of an answer: an `<answer>` block, a
            `\boxed{...}`, or a label such as `####`, `Answer:` or "the answer is". One that is
            denied, taken back or offered among several is none. "tags" takes the last closed
            `<answer>` block, else the last box. A callable gets the text after the thinking, and
            returns the answer or None.
        prompts: One per response: a string, a list of messages, or None. An answer that repeats a
            formula of its prompt is wrong, unless that spells the reference.
        format: What is well formed. "think_answer" is one non-blank `<think>...</think>`, then one
            non-blank `<answer>...</answer>`, with only whitespace around them. "think" is that
            think block, then any non-blank text.
        rtol: How far a number may be from its reference, as a share of the reference.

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
        >>> grade([r"\boxed{17 \times 23}", "So the answer is 391."], [391, 391]).status
        ['wrong', 'correct']
    """
    texts = one_per_response("responses", responses)
    references = one_per_response("answers", answers)
    asked = [None] * len(texts) if prompts is None else one_per_response("prompts", prompts)
    for name, column in (("answers", references), ("prompts", asked)):
        if len(column) != len(texts):
            raise ValueError(
                f"{name} must have one entry per response ({len(texts)}), got {len(column)}"
            )
    choice("format", format, tuple(formats.TAGS))
    grader = Grader(match, extract, rtol, equivalent)

    well_formed, extracted, status = [], [], []
    for index, (text, reference, prompt) in enumerate(zip(texts, references, asked, strict=True)):
        if not isinstance(text, str):
            raise TypeError(
                f"responses must hold strings, got {type(text).__name__} at response {index}"
            )
        try:
            problem, opens = ("", False) if prompt is None else read_prompt(prompt)
        except TypeError as error:
            raise TypeError(f"{error} at response {index}") from None
        response = own_text(text)
        if think_prefilled or opens:
            response = formats.THINK + response
        options = alternatives(reference, "answers", index)
        answer, its_status = grader(response, options, problem, index)
        well_formed.append(formats.is_well_formed(response, format))
        extracted.append(answer)
        status.append(its_status)
    correct = np.array([_SCORES[each] for each in status], np.float64)
    return Grades(correct, np.array(well_formed, np.float64), extracted, status)


@opaque
def same_answer(answer: object, reference: object, *, rtol: float = 0.0) -> bool | None:
    r"""Return whether two answers have the same value, however each is spelled.

    It reads numbers, units, expressions, equations, tuples, sets, intervals, matrices and words, in
    LaTeX, plain text or Unicode. Nothing is accepted on doubt: docs/answers.md has the rules.

    Args:
        answer: The answer alone, as a string or a number.
        reference: As one of `grade`'s `answers`.
        rtol: How far a number may be from its reference, as a share of the reference.

    Returns:
        True or False. None if one of them is missing or cannot be read, unless the two are spelled
        alike.

    Examples:
        >>> same_answer("2√3", r"\sqrt{12}"), same_answer("1.414", r"\sqrt2")
        (True, False)
        >>> same_answer("x > 2", r"(2, \infty)"), same_answer("It is not 6", 6)
        (True, None)
    """
    allowed = tolerance(rtol)
    text = answer.strip() if isinstance(answer, str) else reference_text(answer, "answer")
    ours = Answer(text)
    verdicts = [ours.equals(Answer(one), allowed) for one in alternatives(reference, "reference")]
    return any(verdicts) or (False if verdicts and None not in verdicts else None)


@opaque
def overlong_penalty(lengths: Responses[A], *, limit: float, buffer: float) -> A:
    """Penalise a response for nearing the length limit (DAPO, https://arxiv.org/abs/2503.14476).

    Args:
        lengths: Each response's number of tokens.
        limit: The length at which the penalty is full, usually the generation limit.
        buffer: How many tokens before `limit` the penalty starts; above 0 and at most `limit`.

    Returns:
        One reward per response: 0 up to limit - buffer tokens, falling linearly to -1 at `limit`,
        and -1 beyond.

    Examples:
        >>> overlong_penalty([10, 80, 90, 100, 120], limit=100, buffer=20).tolist()
        [0.0, 0.0, -0.5, -1.0, -1.0]
    """
    limit = number("limit", limit, 0.0, above=True)
    buffer = number("buffer", buffer, 0.0, limit, above=True)
    penalties: A = run(_core.overlong_penalty, {"lengths": lengths}, limit=limit, buffer=buffer)[0]
    return penalties
