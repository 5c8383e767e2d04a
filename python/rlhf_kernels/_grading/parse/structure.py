"""The grammar of a whole answer: lists, names, relations, sets, tuples, matrices and words."""

from __future__ import annotations

import contextlib
import itertools
import re
from fractions import Fraction

from rlhf_kernels._grading.parse import names, options
from rlhf_kernels._grading.parse.cursor import (
    COMMAS,
    END,
    JOINTS,
    OPENERS,
    RELATIONS,
    SET_OPERATORS,
    STOPS,
)
from rlhf_kernels._grading.parse.expressions import LETTERS, ExpressionParser
from rlhf_kernels._grading.parse.tokens import MAX_TOKENS, TEXT, Tokens, joined
from rlhf_kernels._grading.parse.tree import (
    INFINITY,
    MINUS_INFINITY,
    Named,
    Node,
    Option,
    Ordered,
    Qualified,
    Quantity,
    Ratio,
    Relation,
    SetOperation,
    Stated,
    Unordered,
    Unreadable,
    Words,
    negated,
    operator,
    quantity,
    quotient,
)

_MAX_DOUBLE_SIGNS = _MAX_UNREAD_SIDES = 3
_REALS = Ordered((Quantity(MINUS_INFINITY), Quantity(INFINITY)), "()")
_MATRICES = ("pmatrix", "bmatrix", "matrix", "smallmatrix", "array")
_REVERSED = {">": "<", "≥": "≤"}
_BRACKETS = {"(": ")]", "[": ")]", r"\langle": [r"\rangle"]}
_DASHED = re.compile("[0-9]+(?:-[0-9]+)+")
_NAMING = frozenset("=≈∈")


def read(spelled: Tokens, literal: bool = False) -> tuple[Node, bool]:
    """The answer's tree, and whether `literal` could give another. Raises `Unreadable`."""
    tokens = spelled.tokens
    letter, start = options.leading_choice(tokens, spelled.spaced)
    if letter and start == len(tokens):
        return Words(letter, Quantity(letter), True), False
    if letter:
        try:
            value, is_ambiguous = _read_from(start, spelled, literal)
        except Unreadable:
            value, is_ambiguous = Words(joined(tokens[start:]), None, False), False
        return Option(Words(letter.upper(), None, True), value), is_ambiguous
    # In working, "so x" is no product of three variables.
    if "so" not in tokens[1:] or tokens.index("so", 1) + 1 not in spelled.spaced:
        with contextlib.suppress(Unreadable):
            return _read_from(0, spelled, literal)
    tokens, remark = names.without_remark(tokens)
    if remark:
        value, is_ambiguous = _read_from(0, spelled._replace(tokens=tokens), literal)
        return Qualified(value, remark), is_ambiguous
    start = 0
    for _ in range(_MAX_UNREAD_SIDES):
        if not (step := names.value_start(tokens[start:])):
            break
        start += step
        with contextlib.suppress(Unreadable):
            value, is_ambiguous = _read_from(start, spelled, literal)
            if not (isinstance(value, Words) and len(value.letters) > 1):  # a title, or a sentence
                return Stated(joined(tokens[:start]), value), is_ambiguous
    raise Unreadable


def _read_from(start: int, spelled: Tokens, literal: bool) -> tuple[Node, bool]:
    tokens, domain = names.without_domain(spelled.tokens[start:])
    spaced = {index - start for index in spelled.spaced} if start else spelled.spaced
    parser = _Parser(tokens, spaced, literal)
    node = parser.answer()
    return Qualified(node, domain) if domain else node, spelled.is_ambiguous or parser.is_ambiguous


class _Parser(ExpressionParser):
    def __init__(self, tokens: list[str], spaced: set[int], literal: bool) -> None:
        super().__init__(tokens, spaced, literal)
        self._has_names = not _NAMING.isdisjoint(tokens)
        self._tokens_to_reread = MAX_TOKENS

    def answer(self) -> Node:
        tokens = self.tokens
        if tokens[1] == "-" and tokens[0].isdigit() and _DASHED.fullmatch("".join(tokens)):
            raise Unreadable  # a range, a date or an order: 1-3-2 is not 1-2-3
        self.take("⇒")
        self.take("≈")
        node = self._list()
        if tokens[self.at] != END:
            raise Unreadable
        return node

    def _list(self) -> Node:
        entries, joint = self._entries()
        return entries[0] if len(entries) == 1 else Unordered(tuple(entries), joint)

    def _entries(self) -> tuple[list[Node], str]:
        tokens, joints = self.tokens, set()
        entries = self._alternatives()
        while tokens[self.at] in JOINTS:
            if tokens[self.at] in COMMAS and tokens[self.at + 1] in (r"\or", r"\and"):
                self.at += 1
            joints.add(JOINTS[self.next()])
            entries += self._alternatives()
        if not joints and len(entries) == 1:
            return entries, ","
        if solutions := _solutions(entries):
            return solutions, "or"
        words = joints.difference(COMMAS)
        if len(words) > 1 or joints.issuperset(COMMAS):
            raise Unreadable  # which entries belong together is not known
        return _with_exclusions(entries), words.pop() if words else ","

    def _alternatives(self) -> list[Node]:
        """An entry, once for each choice of its ± signs. Beside a ∓, they all change together."""
        tokens, start, known = self.tokens, self.at, len(self.double_signs)
        first = self._entry()
        if len(self.double_signs) == known:
            return [first]
        places = list(dict.fromkeys(self.double_signs[known:]))
        del self.double_signs[known:]
        signs = [tokens[place] for place in places]
        is_bound = isinstance(first, Relation) and ("<" in first.signs or "≤" in first.signs)
        if is_bound or len(places) > _MAX_DOUBLE_SIGNS:
            raise Unreadable
        choices = list(itertools.product("+-", repeat=len(places)))
        if "∓" in signs:
            choices = [tuple(pair[sign == "∓"] for sign in signs) for pair in ("+-", "-+")]
        self._tokens_to_reread -= len(choices) * (self.at - start)
        if self._tokens_to_reread < 0:
            raise Unreadable
        entries = []
        for choice in choices:
            for place, sign in zip(places, choice, strict=True):
                tokens[place] = sign
            self.at = start
            entries.append(self._entry())
        for place, sign in zip(places, signs, strict=True):
            tokens[place] = sign
        return entries

    def _entry(self) -> Node:
        self.descend()
        node = (self._has_names and self._named()) or self._relation()
        self.depth -= 1
        return node

    def _named(self) -> Node | None:
        """x = ..., f(x) = ..., (x, y) = ... or x ∈ ..., if that is at the cursor."""
        tokens, start = self.tokens, self.at
        ahead = enumerate(tokens[start : start + names.MAX_TOKENS], start)
        end = next((index for index, token in ahead if token in _NAMING), start)
        if not (found := names.read_name(tokens[start:end])):
            return None
        name, parameters = found
        sign = tokens[end]
        if sign == "≈" and name == "e":
            return None
        left = None if parameters or name[0] == "(" else self._quantity_of(tokens[start:end])
        self.at = end + 1
        value = self._entry()
        if isinstance(value, Named):
            both = sorted([name + str(parameters), value.name + str(value.parameters)])
            return Named("=".join(both), (), value.value, None)
        right = quantity(value)
        if sign == "∈" and right:
            value, right = SetOperation((value,), ()), None
        equation = Relation((left, right), ("=",)) if left and right else None
        return Named(name, parameters, right or value, equation)

    def _quantity_of(self, tokens: list[str]) -> Quantity | None:
        parser = ExpressionParser(tokens, set(), literal=True)
        try:
            found = parser.quantity()
        except Unreadable:
            return None
        return found if parser.tokens[parser.at] == END else None

    def _relation(self) -> Node:
        tokens, first = self.tokens, self._sets()
        if tokens[self.at] not in RELATIONS:
            return first
        nodes, signs = [first], []
        while tokens[self.at] in RELATIONS:
            signs.append(self.next())
            nodes.append(self._ratio())
        sides = _quantities(nodes)
        if _REVERSED.keys().isdisjoint(signs):
            return Relation(sides, tuple(signs))
        if "<" in signs or "≤" in signs:
            raise Unreadable
        return Relation(sides[::-1], tuple(_REVERSED.get(sign, sign) for sign in signs[::-1]))

    def _sets(self) -> Node:
        tokens, operands, operators = self.tokens, [self._ratio()], []
        while True:
            token = tokens[self.at]
            if token in SET_OPERATORS:
                operators.append(SET_OPERATORS[token])
            elif token in ("U", "-"):  # after an expression, it would have been part of that
                operators.append("union" if token == "U" else "difference")
            else:
                break
            self.at += 1
            operands.append(self._ratio())
        return SetOperation(tuple(operands), tuple(operators)) if operators else operands[0]

    def _ratio(self) -> Node:
        tokens, start = self.tokens, self.at
        nodes = [self._primary()]
        if tokens[self.at] != ":":
            return nodes[0]
        while self.take(":"):
            nodes.append(self._primary())
        parts = _quantities(nodes)
        is_clock = re.fullmatch(r"[012]?\d:[0-5]\d", "".join(tokens[start : start + 3]))
        return Ratio(parts, bool(is_clock) or parts[-1].mark in ("am", "pm"))

    def _primary(self) -> Node:
        tokens = self.tokens
        token = tokens[self.at]
        node: Node | None = None
        if token in OPENERS:
            node = self._bracketed(token)
        elif token[:1] == "\\":
            node = self._matrix() if token == r"\begin" else self._named_set()
        elif token == "-" and tokens[self.at + 1] == r"\begin":
            self.at += 1
            node = _scaled(self._matrix(), Quantity(-1))
        elif token[-1:].isalpha():
            node = (
                self._point() if token.isupper() and tokens[self.at + 1] == "(" else self._words()
            )
        if node:
            return node
        value = self.quantity()
        return _scaled(self._matrix(), value) if tokens[self.at] == r"\begin" else value

    def _point(self) -> Node | None:
        """P(1, 2)."""
        name = self.next()
        if self.bracket()[1] and (point := self._bracketed("(")):
            return Named(name, (), point, None)
        self.at -= 1
        return None

    def _named_set(self) -> Node | None:
        if self.take(r"\emptyset"):
            return Unordered((), "set")
        for reals in ([r"\mathbb", "{", "R", "}"], [r"\mathbb", "R"]):
            end = self.at + len(reals)
            if self.tokens[self.at : end] == reals and self.tokens[end] not in ("^", "_"):
                self.at = end
                return _REALS
        return None

    def _words(self) -> Node | None:
        tokens, start = self.tokens, self.at
        end = start
        while tokens[end].lstrip(TEXT).isalpha():
            end += 1
        if tokens[end] not in STOPS:
            return None
        self.at = end
        letters = "".join(tokens[start:end]).replace(TEXT, "")
        if letters.lower() == "allrealnumbers":
            return _REALS
        if end - start > 1 and any(len(token) > 2 for token in tokens[start:end]):
            return Words(letters.lower(), None, False)  # words, and not letters that are spaced out
        return Words(letters, self._quantity_of(tokens[start:end]), tokens[start][0] == TEXT)

    def _bracketed(self, opener: str) -> Node | None:
        """A set, a tuple, an interval, or a whole entry in brackets. None for an expression."""
        tokens = self.tokens
        end, has_comma = self.bracket()
        if opener == r"\{" or (opener == "{" and has_comma):
            self.at += 1
            node = self._set()
            self.expect(opener.replace("{", "}"))
            return node
        if has_comma:
            self.at += 1
            entries = [self._entry()]
            while self.take(",") or self.take(";"):
                entries.append(self._entry())
            closer = self.next()
            if closer not in _BRACKETS[opener]:
                raise Unreadable
            for transposed in (["^", "T"], ["^", "{", "T", "}"], ["^", r"\top"]):
                if opener == "(" and tokens[self.at : self.at + len(transposed)] == transposed:
                    self.at += len(transposed)
                    return Ordered(tuple(entries), "column")
            return _ordered(entries, opener + closer)
        is_whole = opener in "({" and tokens[end + 1] in STOPS
        if (is_whole and r"\over" not in tokens and r"\choose" not in tokens) or (
            opener == "[" and tokens[self.at + 1] == r"\begin"
        ):
            self.at += 1
            node = self._entry()
            self.expect(")}]"["({[".index(opener)])
            return Words(node.letters, node.product, True) if isinstance(node, Words) else node
        return None

    def _set(self) -> Node:
        tokens = self.tokens
        if tokens[self.at] == r"\}":
            return Unordered((), "set")
        start, variable = self.at, tokens[self.at]
        if variable.isalpha() or variable in LETTERS:
            self.at += 1
            is_real = not self.take("∈") or self._named_set() is _REALS
            if is_real and (self.take("|") or self.take(":")):
                return SetOperation((Named(variable, (), self._list(), None),), ("such that",))
            self.at = start
        return Unordered(tuple(self._entries()[0]), "set")

    def _matrix(self) -> Ordered:
        self.expect(r"\begin")
        kind = self._name()
        if kind not in _MATRICES:
            raise Unreadable
        if kind == "array":
            self._name()  # the columns' alignment
        rows: list[list[Node]] = []
        while not self.take(r"\end"):
            rows.append([self.quantity()])
            while self.take("&"):
                rows[-1].append(self.quantity())
            if not self.take(r"\\") and self.tokens[self.at] != r"\end":
                raise Unreadable
        if self._name() != kind or len(set(map(len, rows))) != 1:
            raise Unreadable
        if len(rows[0]) == 1:
            return Ordered(tuple(row[0] for row in rows), "column")
        if len(rows) == 1:
            return Ordered(tuple(rows[0]), "row")
        return Ordered(tuple(Ordered(tuple(row), "row") for row in rows), "matrix")


def _solutions(entries: list[Node]) -> list[Node] | None:
    """Groups x = 1, y = 2 or x = 3, y = 4, in which different names each come more than once."""
    named = [entry for entry in entries if isinstance(entry, Named)]
    size = len({entry.name for entry in named})
    if size in (0, 1, len(named)):
        return None
    groups = [named[start : start + size] for start in range(0, len(named), size)]
    if len(named) < len(entries) or any(len({one.name for one in g}) < size for g in groups):
        raise Unreadable
    return [Unordered(tuple(group), ",") for group in groups]


def _with_exclusions(entries: list[Node]) -> list[Node]:
    """x ≠ 1, 2 is x ≠ 1, x ≠ 2."""
    first = entries[0]
    if not (isinstance(first, Relation) and first.signs == ("≠",)):
        return entries
    return [
        Relation((first.sides[0], entry), first.signs) if isinstance(entry, Quantity) else entry
        for entry in entries
    ]


def _quantities(nodes: list[Node]) -> tuple[Quantity, ...]:
    found = tuple(filter(None, map(quantity, nodes)))
    if len(found) < len(nodes):
        raise Unreadable
    return found


def _ordered(entries: list[Node], brackets: str) -> Ordered:
    """[[1, 2], [3, 4]] is a matrix."""
    rows = [row.entries for row in entries if isinstance(row, Ordered) and row.brackets == "[]"]
    if brackets == "[]" and len(rows) == len(entries):
        return Ordered(tuple(Ordered(row, "row") for row in rows), "matrix")
    return Ordered(tuple(entries), "<>" if len(brackets) > 2 else brackets)


def _scaled(node: Node, factor: Quantity) -> Node:
    if isinstance(node, Ordered):
        return Ordered(tuple(_scaled(entry, factor) for entry in node.entries), node.brackets)
    (entry,) = _quantities([node])
    if operator(factor.expression) == "+":
        raise Unreadable  # 1 + 2M is not 3M
    scale, value, mark = factor.expression, entry.expression, entry.mark or factor.mark
    # A sign or a common denominator in front is no arithmetic that is left to do.
    if type(scale) is Fraction and abs(scale.numerator) == 1:
        return Quantity(quotient(value, scale.numerator * scale.denominator), mark)
    return Quantity(negated(value) if scale == -1 else ("*", scale, value), mark)
