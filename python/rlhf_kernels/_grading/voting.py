"""Majority votes: ours by value, and one spelling for equal answers where a vote compares text."""

from __future__ import annotations

import cmath
import hashlib
from collections import Counter
from typing import Any

from rlhf_kernels._grading.compare.answers import Answer, constant
from rlhf_kernels._grading.parse.tree import EXACT, Node

_ACCEPTED, _REJECTED = "accepted: ", "rejected: "
_MAX_LENGTH = 200
_MAX_BITS = 300


def winner(indices_of: dict[str, list[int]]) -> int:
    """The first response of the largest class, or -1, from the responses with each spelling.

    Each spelling joins the first class whose first answer it equals.
    """
    classes: dict[int, tuple[Answer, complex | None]] = {}
    votes: Counter[int] = Counter()
    for text, indices in indices_of.items():
        answer, first = Answer(text), indices[0]
        value = answer.estimate()
        for index, (other, other_value) in classes.items():
            if (
                value is not None
                and other_value is not None
                and not cmath.isclose(value, other_value)
            ):
                continue
            # m + n = 6 answers 6, though not the other way round.
            if answer.equals(other) or ("=" in other.text and other.equals(answer)):
                first = index
                break
        classes.setdefault(first, (answer, value))
        votes[first] += len(indices)
    return max(votes, key=votes.__getitem__, default=-1)


def ballot(extracted: str | None, references: tuple[str, ...], is_correct: bool) -> str:
    """Empty without an answer. For one prompt, a right and a wrong answer never get the same."""
    if extracted is None:
        return ""
    answer, targets = Answer(extracted), [Answer(text) for text in references]
    if is_correct:
        for target in targets:
            if answer.equals(target):
                return _spelled(target)
        return _ACCEPTED + _spelled(answer)  # by `rtol` or `equivalent` alone
    spelled = _spelled(answer)
    looks_right = spelled.startswith((_ACCEPTED, _REJECTED)) or spelled in map(_spelled, targets)
    return _REJECTED + spelled if looks_right else spelled


def _spelled(answer: Answer) -> str:
    trees = answer.trees()
    text = (trees and _rational(trees[0])) or answer.respelled()
    if len(text) <= _MAX_LENGTH and text.isprintable():
        return text
    # In a NumPy array of strings, every entry is as wide as the longest and loses trailing NULs.
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
    return f"{text[:24]!a} {digest}"


def _rational(tree: Node) -> str | None:
    value: Any = constant(tree)
    if type(value) in EXACT and (value.numerator * value.denominator).bit_length() <= _MAX_BITS:
        return str(value)
    return None
