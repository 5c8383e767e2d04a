"""The grade of one response, under the options of `grade`."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Literal, get_args

from rlhf_kernels._call.options import choice, number
from rlhf_kernels._grading.chat.replies import conclusion
from rlhf_kernels._grading.compare.answers import Answer
from rlhf_kernels._grading.compare.echoes import Formulas
from rlhf_kernels._grading.compare.numerals import same_bare_number, same_number
from rlhf_kernels._grading.extract import boxes
from rlhf_kernels._grading.extract.final import Final, final_answer

Status = Literal["correct", "wrong", "no_answer", "bad_reference"]
Match = Literal["solved", "value", "exact"]
Extract = Literal["line", "tags"] | Callable[[str], str | None]
Format = Literal["think_answer", "think"]
Equivalent = Callable[[str, str], bool]

MATCHES = get_args(Match)
EXTRACTS = ("line", "tags")

_CHOICE = re.compile(r"(?:\([A-J]\)|[A-J])\.?")
_NUMERAL = re.compile(r"[-0-9./]+|\\frac[{}0-9]+")


def tolerance(rtol: object) -> Fraction | int:
    """The tolerance as the decimal that was typed, so that its edge is where the user put it."""
    checked = number("rtol", rtol, 0.0, 1.0)
    return Fraction(str(checked)) if checked else 0


def prompts_for(options: Mapping[str, object], problems: list[str]) -> list[str] | None:
    """What a trainer or a command passes unasked. The other kinds of `match` take any formula."""
    return problems if options.get("match", "solved") == "solved" else None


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
            raise ValueError(
                f"rtol needs match='value' or 'solved', got rtol={rtol!r} and match='exact'"
            )
        self._match, self._extract, self._equivalent = match, extract, equivalent
        self._references: dict[str, Answer] = {}
        self._prompts: dict[str, Formulas] = {}
        self._verdicts: dict[tuple[str, str], bool] = {}

    def __call__(
        self, response: str, references: tuple[str, ...], prompt: str, index: int
    ) -> tuple[str | None, Status]:
        text = conclusion(response)
        answer, is_boxed = self._find(text, references[0] if references else "", index)
        if not references:
            return answer, "bad_reference"
        for reference in references:
            if answer and self._is_right(answer, reference):
                return answer, "wrong" if self._echoes(answer, reference, prompt) else "correct"
        for reference in references if is_boxed and self._match != "exact" else ():
            if together := self._together(text, reference):
                answer = together
                if self._is_right(answer, reference):
                    return answer, "wrong" if self._echoes(answer, reference, prompt) else "correct"
        if answer is None:
            return None, "no_answer"
        return answer, "correct" if self._is_equivalent(answer, references) else "wrong"

    def _find(self, text: str, reference: str, index: int) -> Final:
        if not text:
            return None, False
        if self._extract == "line":
            return final_answer(text, reference)
        if not callable(self._extract):
            answer = boxes.tagged_answer(text)
            return answer, answer is not None
        found = self._extract(text)
        if found is not None and not isinstance(found, str):
            raise TypeError(
                f"extract must return a string or None, got {type(found).__name__} "
                f"at response {index}"
            )
        return (found or "").strip() or None, False

    def _together(self, text: str, reference: str) -> str | None:
        """The last boxes as one list, if there is one for each of the reference's values."""
        if _NUMERAL.fullmatch(reference) or (count := self._reference(reference).count()) < 2:
            return None
        closing = boxes.closing_boxes(text)
        for values in (closing, list(dict.fromkeys(closing))):
            if len(values) == count:
                return ", ".join(values)
        return None

    def _is_right(self, answer: str, reference: str) -> bool:
        if answer == reference:
            return True
        if self._match == "exact":
            return bool(same_number(answer, reference))
        # `equals` does these too, but a letter or a number should not pay for being parsed.
        if _CHOICE.fullmatch(reference) and _CHOICE.fullmatch(answer):
            return answer.strip("().") == reference.strip("().")
        verdict = None if self._rtol else same_bare_number(answer, reference)
        if verdict is None and (verdict := self._verdicts.get((answer, reference))) is None:
            solved = self._match == "solved"
            verdict = bool(
                Answer(answer).equals(self._reference(reference), self._rtol, solved=solved)
            )
            self._verdicts[answer, reference] = verdict
        return verdict

    def _echoes(self, answer: str, reference: str, prompt: str) -> bool:
        if not prompt or answer == reference:
            return False
        formulas = self._prompts.get(prompt) or self._prompts.setdefault(prompt, Formulas(prompt))
        return formulas.are_repeated(Answer(answer), self._reference(reference))

    def _is_equivalent(self, answer: str, references: tuple[str, ...]) -> bool:
        """The user's judge is not asked about the right value: it would pay unfinished work."""
        if (equivalent := self._equivalent) is None:
            return False
        ours, solved = Answer(answer), self._match == "solved"
        if solved and any(ours.equals(self._reference(one), self._rtol) for one in references):
            return False
        return any(equivalent(answer, one) for one in references)

    def _reference(self, text: str) -> Answer:
        return self._references.get(text) or self._references.setdefault(text, Answer(text))
