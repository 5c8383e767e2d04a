"""A majority vote among answers that are compared by value."""

from __future__ import annotations

import cmath
from collections import Counter

from rlhf_kernels._grading.compare.answers import Answer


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
