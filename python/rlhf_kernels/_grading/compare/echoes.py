"""Whether an answer only repeats a formula of its prompt."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from decimal import Decimal

from rlhf_kernels._grading.compare.answers import Answer
from rlhf_kernels._grading.compare.arithmetic import BRIEF
from rlhf_kernels._grading.parse.rewriting import REPEATING
from rlhf_kernels._grading.parse.tokens import FUNCTIONS
from rlhf_kernels._grading.parse.tree import (
    EXACT,
    Named,
    Node,
    Option,
    Qualified,
    Relation,
    Stated,
    Unordered,
    Words,
    nodes,
    operator,
    parts,
    quantity,
)

_MAX_FORMULAS, _MAX_COMPARED = 500, 4
_MATHS = re.compile(
    r"\$\$?((?:\\.|[^$\\]){1,1000})\$|\\[([](.{1,1000}?)\\[])]"
    r"|\\begin\{(?:align|equation)\*?\}(.{1,1000}?)\\end\{(?:align|equation)",
    re.DOTALL,
)
# What ends a formula in plain text. Two or three letters beside an operator are a product.
_PROSE = re.compile(
    r"[$?\n`\"“”\u2e80-\u9fff，：？]|[.,:;](?![^\s\"<[])|\\[][()]|<\S{1,40}>|\[/?[A-Z]{4,}\]"
    rf"|\(?(?<![\\A-Za-z{{])(?!(?:{'|'.join(FUNCTIONS)}|sqrt|pi)\b)"
    r"(?:[A-Za-z]{4,}|(?<![-+*/^=(])(?<![-+*/^=] )[A-Za-z]{2,3}(?![-+*/^=)]| [-+*/^=] ))\b"
)
_UNWRITTEN = frozenset(["", "+", "-", "*", "1/", "^"])
_NUMERAL = re.compile(r"(?<![\d^_])(?<![\^_]\{)\d*\.?\d+")
_MIXED = re.compile(r"\d\s*\\[dt]?frac|\d \d+/")
_SEPARATORS = re.compile(r"(?<=\d)(?:,|\{,\}|, ?\\!|\\,) ?(?=\d{3})")


class Formulas:
    """A prompt's formulas, which are read when first needed."""

    def __init__(self, prompt: str) -> None:
        self._prompt = prompt

    @functools.cached_property
    def _by_form(self) -> dict[Hashable, list[Answer]]:
        by_form: dict[Hashable, list[Answer]] = {}
        for text in list(dict.fromkeys(_formulas(self._prompt)))[-_MAX_FORMULAS:]:
            if trees := (formula := Answer(text)).trees():
                by_form.setdefault(_form(trees[0], text), []).append(formula)
        return by_form

    def are_repeated(self, answer: Answer, reference: Answer) -> bool:
        """Whether a right answer, or the value that it ends in, is one and not the reference."""
        if any(isinstance(tree, Words) for tree in reference.trees()):
            return False
        return any(
            formula.equals(reference, budget=BRIEF) is not False
            for form in _forms(answer) - _forms(reference)
            for formula in self._by_form.get(form, [])[:_MAX_COMPARED]
        )


def _formulas(prompt: str) -> Iterator[str]:
    """Each formula, between delimiters or between words, and each of its sides."""
    for formula in [*map("".join, _MATHS.findall(prompt)), *_PROSE.split(prompt)]:
        # 84/7 only repeats 84 ÷ 7.
        for text in dict.fromkeys([formula, formula.replace("÷", "/").replace(r"\div", "/")]):
            yield from filter(None, (side.strip(" &") for side in [text, *text.split("=")]))


def _forms(answer: Answer) -> set[Hashable]:
    """Of the whole, and of each ending of it down to its last value. Words are no formula."""
    forms, node = set(), next(iter(answer.trees()), None)
    while node and not isinstance(node, Words):
        if not isinstance(node, Option):
            forms.add(_form(node, answer.text))
        match node:
            case Named(value=value) | Stated(value=value) | Qualified(value) | Option(value=value):
                node = value
            case Relation((*_, last), ("=", *_)) | Unordered((*_, last), "or"):
                node = last
            case _:
                break
    return forms


def _form(tree: Node, text: str) -> Hashable:
    """The numerals, letters and functions that it is written with, in any order and notation.

    Among formulas of one value this tells x^2 - 9 from (x - 3)(x + 3), but not from -(9 - x²)/1.
    """
    symbols: Counter[Hashable] = Counter()
    values = []
    for node in nodes(tree):
        if isinstance(node, Stated) or (isinstance(node, Named) and len(node.name) > 1):
            symbols[node.subject if isinstance(node, Stated) else node.name] += 1
        elif value := quantity(node):
            values.append(value.expression)
    if len(values) == 1 and type(values[0]) in EXACT:
        symbols[_notation(text.rpartition("=")[2])] += 1
        return frozenset(symbols.items())
    for part in (part for value in values for part in parts(value)):
        if isinstance(part, EXACT):
            symbols.update(abs(whole) for whole in part.as_integer_ratio() if abs(whole) > 1)
        elif type(part) is str or operator(part) not in _UNWRITTEN:
            symbols[operator(part) or part] += 1
    return frozenset(symbols.items())


def _notation(text: str) -> Hashable:
    """What tells 6/8, 3/4 and 0.75 apart, which are one number in a tree: their numerals."""
    numerals = _NUMERAL.findall(re.sub(r"frac ?(\d)", r"frac\1 ", _SEPARATORS.sub("", text)))
    last = Decimal(numerals[-1]) if numerals else None
    return last, len(numerals) > 1, bool(REPEATING.search(text)), bool(_MIXED.search(text))
