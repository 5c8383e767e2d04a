"""Majority votes: ours by value, and one spelling for equal answers where a vote compares text."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Hashable
from typing import Any

from rlhf_kernels._grading.compare.answers import Answer, value_at
from rlhf_kernels._grading.compare.fingerprints import fingerprints
from rlhf_kernels._grading.parse.tree import EXACT, Node, Quantity, variables

_ACCEPTED, _REJECTED = "accepted: ", "rejected: "
_MAX_LENGTH = 200
_MAX_BITS = 300
# How many classes with one fingerprint an answer is compared with.
_MAX_ALIKE = 8


def winner(indices_of: dict[str, list[int]]) -> int:
    """The first response of the largest class, or -1, from the responses with each spelling.

    Each spelling joins the first class whose first answer it equals.
    """
    if len(indices_of) < 2:
        return next((indices[0] for indices in indices_of.values()), -1)
    classes: dict[Hashable, dict[int, Answer]] = {}
    votes: Counter[int] = Counter()
    for text, indices in indices_of.items():
        answer = Answer(text)
        buckets = [classes.setdefault(key, {}) for key in fingerprints(answer)]
        alike = sorted({first: one for bucket in buckets for first, one in bucket.items()}.items())
        first = next((index for index, other in alike if _is_same(answer, other)), indices[0])
        for bucket in buckets if first == indices[0] else ():
            if len(bucket) < _MAX_ALIKE:
                bucket[first] = answer
        votes[first] += len(indices)
    return max(votes, key=votes.__getitem__)


def _is_same(answer: Answer, earlier: Answer) -> bool:
    """m + n = 6 answers 6, though not the other way round."""
    return bool(answer.equals(earlier) or ("=" in earlier.text and earlier.equals(answer)))


def ballot(extracted: str | None, references: tuple[str, ...], is_correct: bool) -> str:
    """Empty without an answer. For one prompt, a right and a wrong answer never get the same."""
    if extracted is None:
        return ""
    answer, right = Answer(extracted), [Answer(text) for text in references]
    if is_correct:
        for reference in right:
            if answer.equals(reference):
                return _spelled(reference)
        return _ACCEPTED + _spelled(answer)  # by `rtol` or `equivalent` alone
    spelled = _spelled(answer)
    looks_right = spelled.startswith((_ACCEPTED, _REJECTED)) or spelled in map(_spelled, right)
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
    if not isinstance(tree, Quantity) or tree.mark or variables(tree.expression):
        return None
    value: Any = value_at(tree.expression, {})
    if type(value) in EXACT and (value.numerator * value.denominator).bit_length() <= _MAX_BITS:
        return str(value)
    return None
