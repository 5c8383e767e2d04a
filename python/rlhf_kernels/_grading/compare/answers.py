"""Compares two texts by value: reads each at most once, and falls back on their spelling."""

from __future__ import annotations

import re
from fractions import Fraction

from rlhf_kernels._grading.compare.arithmetic import BUDGET, Arithmetic, Point, Value
from rlhf_kernels._grading.compare.numerals import same_bare_number, same_number
from rlhf_kernels._grading.compare.rules import Comparison
from rlhf_kernels._grading.parse.structure import read
from rlhf_kernels._grading.parse.tokens import TEXT, Tokens, joined, tokenize
from rlhf_kernels._grading.parse.tree import (
    Expression,
    Named,
    Node,
    Ordered,
    Unordered,
    Unreadable,
)

_BRACED = re.compile(r"\{ (\w) \}")
_BRACED_TOKEN = re.compile(r"\{ (\w|\\\w+) \}")


class Answer:
    """A text, and the trees that it can be read as: none, one, or two if it is ambiguous."""

    __slots__ = ("_spelled", "_trees", "text")

    def __init__(self, text: str) -> None:
        self.text = text
        self._spelled: Tokens | None = None
        self._trees: list[Node] | None = None

    def equals(
        self,
        reference: Answer,
        rtol: Fraction | int = 0,
        *,
        solved: bool = False,
        budget: int = BUDGET,
    ) -> bool | None:
        """None if either could not be read or worked out, and they are not spelled alike."""
        first, second = self.text, reference.text
        if first == second:
            return True
        # Most answers are plain numbers, and need no tree.
        if not rtol and (verdict := same_bare_number(first, second)) is not None:
            return verdict
        ours, theirs = self.trees(), reference.trees()
        if ours and theirs:
            # A second reading is tried only against a first: 100,200 is not 200,100.
            pairs = [(tree, theirs[0]) for tree in ours] + [(ours[0], tree) for tree in theirs[1:]]
            comparison = Comparison(rtol, solved, budget)
            try:
                return any(comparison.same(*pair) for pair in pairs)
            except Unreadable:
                pass
        spelling = self.spelling()
        return (spelling and spelling == reference.spelling()) or same_number(first, second) or None

    def trees(self) -> list[Node]:
        if self._trees is None:
            self._trees = []
            try:
                self._spelled = tokenize(self.text)
                tree, is_ambiguous = read(self._spelled)
                self._trees.append(tree)
                if is_ambiguous:
                    self._trees.append(read(tokenize(self.text, literal=True), literal=True)[0])
            except Unreadable:
                pass
        return self._trees

    def count(self) -> int:
        """How many values it lists."""
        for tree in self.trees():
            value = tree.value if isinstance(tree, Named) else tree
            if isinstance(value, Unordered | Ordered):
                return len(value.entries)
        return 1

    def respelled(self) -> str:
        """Its tokens without needless spaces and braces, if they read the same; else its text."""
        if (trees := self.trees()) and self._spelled:
            spaced = " ".join(token.lstrip(TEXT) for token in self._spelled.tokens)
            bare = _BRACED_TOKEN.sub(r"\1", spaced)
            for text in (bare.replace(" ", ""), bare, spaced):
                if text.isprintable() and Answer(text).trees() == trees:
                    return text
        return self.text

    def spelling(self) -> list[str]:
        """The tokens, with words in lower case, and no braces around a single character."""
        return _BRACED.sub(r"\1", joined(self._spelled.tokens)).split() if self._spelled else []


def value_at(expression: Expression, point: Point) -> Value | None:
    """None if it has no value there, or one that cannot be worked out."""
    arithmetic = Arithmetic()
    try:
        return arithmetic.decide(lambda: arithmetic.value(expression, point))
    except Unreadable:
        return None
