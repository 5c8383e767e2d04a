"""Whether an answer only repeats a formula of its prompt."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from fractions import Fraction

from rlhf_kernels._grading.compare.answers import Answer
from rlhf_kernels._grading.compare.arithmetic import BRIEF
from rlhf_kernels._grading.parse.rewriting import REPEATING
from rlhf_kernels._grading.parse.tokens import FUNCTIONS
from rlhf_kernels._grading.parse.tree import (
    EXACT,
    Named,
    Option,
    Stated,
    Words,
    nodes,
    operator,
    parts,
    quantity,
)

_MAX_COMPARED = 4
_MATHS = re.compile(
    r"\$\$?((?:\\.|[^$\\]){1,1000})\$|\\[([](.{1,1000}?)\\[])]"
    r"|\\begin\{(?:align|equation)\*?\}(.{1,1000}?)\\end\{(?:align|equation)",
    re.DOTALL,
)
# What ends a formula in plain text. Two or three letters beside an operator are a product.
_PROSE = re.compile(
    rf"[$?\n]|[.,:;](?!\S)|\\[][()]|(?<![\\\w{{])(?!(?:{'|'.join(FUNCTIONS)}|sqrt|pi)\b)"
    r"(?:[^\W\d_]{4,}|(?<![-+*/^=(])(?<![-+*/^=] )[^\W\d_]{2,3}(?![-+*/^=)]| [-+*/^=] ))\b"
)
_UNWRITTEN = frozenset(["", "+", "-", "*", "1/", "^"])
_NUMERAL = re.compile(r"\d*\.?\d+")
_SEPARATORS = re.compile(r"(?<=\d)(?:,|\{,\}|, ?\\!|\\,) ?(?=\d{3})")


class Formulas:
    """A prompt's formulas, which are read when first needed."""

    def __init__(self, prompt: str) -> None:
        self._prompt = prompt
        self._by_form: dict[Hashable, list[Answer]] | None = None

    def are_repeated(self, answer: Answer, reference: Answer) -> bool:
        """Whether a right answer, or its last side, is one of them and not the reference."""
        spelled = {_form(one) for one in _with_last_side(reference)}
        suspects = {_form(one) for one in _with_last_side(answer)} - spelled - {None}
        if suspects and self._by_form is None:
            self._by_form = {}
            for formula in map(Answer, dict.fromkeys(_formulas(self._prompt))):
                self._by_form.setdefault(_form(formula), []).append(formula)
        return any(
            formula.equals(reference, budget=BRIEF) is not False
            for form in suspects
            for formula in (self._by_form or {}).get(form, [])[:_MAX_COMPARED]
        )


def _formulas(prompt: str) -> Iterator[str]:
    """Each formula, between delimiters or between words, and each of its sides."""
    for formula in [*map("".join, _MATHS.findall(prompt)), *_PROSE.split(prompt)]:
        yield from filter(None, (side.strip(" &") for side in [formula, *formula.split("=")]))


def _with_last_side(answer: Answer) -> list[Answer]:
    _, equals, side = answer.text.rpartition("=")
    return [answer, Answer(side)] if equals else [answer]


def _form(answer: Answer) -> Hashable:
    """The numerals, letters and functions that it is written with, in any order and notation.

    Among formulas of one value this tells x^2 - 9 from (x - 3)(x + 3), but not from -(9 - x²)/1.
    It is None for what is no formula: words, a choice, or text that is not read.
    """
    trees = answer.trees()
    if not trees or isinstance(trees[0], Option | Words):
        return None
    symbols: Counter[Hashable] = Counter()
    values = []
    for node in nodes(trees[0]):
        if isinstance(node, Stated) or (isinstance(node, Named) and len(node.name) > 1):
            symbols[node.subject if isinstance(node, Stated) else node.name] += 1
        elif value := quantity(node):
            values.append(value.expression)
    if len(values) == 1 and type(values[0]) in EXACT:
        # The tree has 6/8, 0.75 and 3/4 as one number.
        written = _SEPARATORS.sub("", answer.text.rpartition("=")[2])
        first = _NUMERAL.search(re.sub(r"frac ?(\d)", r"\1 ", written))
        symbols[first and Fraction(first[0]), bool(REPEATING.search(written))] += 1
        return frozenset(symbols.items())
    for part in (part for value in values for part in parts(value)):
        if isinstance(part, EXACT):
            symbols.update(abs(whole) for whole in part.as_integer_ratio() if abs(whole) > 1)
        elif type(part) is str or operator(part) not in _UNWRITTEN:
            symbols[operator(part) or part] += 1
    return frozenset(symbols.items())
