"""The grade of one response, under the options of `grade`."""

from __future__ import annotations

import re
from collections.abc import Callable
from fractions import Fraction
from typing import Literal

from rlhf_kernels._call.options import choice, number
from rlhf_kernels._grading.compare.answers import Answer
from rlhf_kernels._grading.compare.numerals import same_bare_number, same_number
from rlhf_kernels._grading.extract import finding

Status = Literal["correct", "wrong", "no_answer", "bad_reference"]
Match = Literal["value", "exact"]
Extract = Literal["tags", "line"] | Callable[[str], str | None]
Format = Literal["think_answer", "think"]
Equivalent = Callable[[str, str], bool]

MATCHES = ("value", "exact")
EXTRACTS = ("tags", "line")

_NUMERAL = re.compile(r"[-0-9./]+|\\frac[{}0-9]+")


def tolerance(rtol: object) -> Fraction | int:
    """The tolerance as the decimal that was typed, so that its edge is where the user put it."""
    checked = number("rtol", rtol, 0.0, 1.0)
    return Fraction(str(checked)) if checked else 0


class Grader:
    """Serves one batch, whose responses to one prompt share a reference and often an answer."""

    def __init__(
        self, match: Match, extract: Extract, rtol: float, equivalent: Equivalent | None
    ) -> None:
        choice("match", match, MATCHES)
        if not callable(extract):
            choice("extract", extract, EXTRACTS)
        if equivalent is not None and not callable(equivalent):
            raise TypeError(
                f"equivalent must be a callable or None, got {type(equivalent).__name__}"
            )
        self._rtol = tolerance(rtol)
        if self._rtol and match == "exact":
            raise ValueError(f"rtol needs match='value', got rtol={rtol!r} and match='exact'")
        self._by_value = match == "value"
        self._joins_boxes = self._by_value and not callable(extract)
        self._extract = extract
        self._equivalent = equivalent
        self._references: dict[str, Answer] = {}
        self._verdicts: dict[tuple[str, str], bool] = {}

    def __call__(
        self, response: str, references: tuple[str, ...], index: int
    ) -> tuple[str | None, Status]:
        text = finding.conclusion(response)
        answer = None if text is None else self._find(text, index)
        if not references:
            return answer, "bad_reference"
        if text is None or answer is None:
            return None, "no_answer"
        for reference in references:
            if self._is_right(answer, reference):
                return answer, "correct"
        for reference in references if self._joins_boxes else ():
            if together := self._together(text, reference):
                answer = together
                if self._is_right(answer, reference):
                    return answer, "correct"
        equivalent = self._equivalent
        if equivalent is not None and any(equivalent(answer, one) for one in references):
            return answer, "correct"
        return answer, "wrong"

    def _find(self, text: str, index: int) -> str | None:
        if not callable(self._extract):
            answer = finding.tagged_answer(text)
            return finding.line_answer(text) if not answer and self._extract == "line" else answer
        found = self._extract(text)
        if found is not None and not isinstance(found, str):
            raise TypeError(
                f"extract must return a string or None, got {type(found).__name__} "
                f"at response {index}"
            )
        return (found or "").strip() or None

    def _together(self, text: str, reference: str) -> str | None:
        """The last boxes as one list, if there is one for each of the reference's values."""
        if _NUMERAL.fullmatch(reference) or (count := self._reference(reference).count()) < 2:
            return None
        boxes = finding.closing_boxes(text)
        for values in (boxes, list(dict.fromkeys(boxes))):
            if len(values) == count:
                return ", ".join(values)
        return None

    def _is_right(self, answer: str, reference: str) -> bool:
        if answer == reference:
            return True
        if not self._by_value:
            return bool(same_number(answer, reference))
        # `equals` does this too, but a plain number should not pay for an Answer and a cache entry.
        verdict = None if self._rtol else same_bare_number(answer, reference)
        if verdict is None and (verdict := self._verdicts.get((answer, reference))) is None:
            verdict = bool(Answer(answer).equals(self._reference(reference), self._rtol))
            self._verdicts[answer, reference] = verdict
        return verdict

    def _reference(self, text: str) -> Answer:
        return self._references.get(text) or self._references.setdefault(text, Answer(text))
