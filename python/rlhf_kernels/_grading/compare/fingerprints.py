"""Keys that equal answers share and others seldom do, so that few pairs need comparing."""

from __future__ import annotations

import zlib
from collections.abc import Hashable, Iterator

from rlhf_kernels._grading.compare import kinds, regions
from rlhf_kernels._grading.compare.answers import Answer, value_at
from rlhf_kernels._grading.parse.tree import (
    INFINITY,
    MINUS_INFINITY,
    Expression,
    Named,
    Node,
    Option,
    Qualified,
    Quantity,
    Ratio,
    Relation,
    Stated,
    Unordered,
    Words,
    negated,
    nodes,
    quotient,
    renamed,
    variables,
)


def fingerprints(answer: Answer) -> list[Hashable]:
    """An answer that is not read has only its spelling."""
    keys = [key for tree in answer.trees() for key in _keys(tree)]
    return list(dict.fromkeys(keys)) or [tuple(answer.spelling()) or answer.text]


def _keys(tree: Node) -> Iterator[Hashable]:
    """One for each kind of answer that it may equal, and for its own kind first."""
    match tree:
        case Quantity(expression, mark):
            yield _value(expression)
            if mark in ("%", "°"):
                yield _value(kinds.as_number(tree))
        case Words(letters, product):
            yield kinds.word(letters).lower()
            yield from _keys(product) if product else ()
            if letters.isupper():
                yield frozenset(letters.lower())  # ACD is A, C, D
        case Option(letter, value):
            yield from (*_keys(letter), *_keys(value))
        case Named(_, parameters, value, equation):
            yield from (*_keys(value), *(_keys(equation) if equation else ()))
            if isinstance(value, Relation):
                yield from _keys(value.sides[-1])
            if parameters and isinstance(value, Quantity):
                places = {name: f"#{place}" for place, name in enumerate(parameters)}
                yield _value(renamed(value.expression, places))
        case Stated(_, value) | Qualified(value):
            yield from _keys(value)
        case Ratio():
            yield from _keys(kinds.over_last(tree)[0])
        case Relation():
            yield from (*_region_keys(tree), *_relation_keys(tree))
        case _:
            leaves = [node for node in nodes(tree) if isinstance(node, Quantity | Words)]
            values = [next(_keys(leaf)) for leaf in leaves]
            yield from (frozenset(values), *_region_keys(tree))
            if isinstance(tree, Unordered) and (len(leaves) == 1 or tree.joint == "or"):
                yield from values[:1]


def _relation_keys(relation: Relation) -> Iterator[Hashable]:
    first, second = (side.expression for side in relation.sides[:2])
    if names := variables(difference := ("+", first, negated(second))):
        # It is the same up to a factor, which the ratio of two of its values drops.
        yield _value(quotient(difference, renamed(difference, {one: one + "'" for one in names})))
    if not variables(first):
        yield from _keys(relation.sides[0])
    elif len(relation.sides) > 2 or kinds.names_a_quantity(first, in_answer=True):
        yield from _keys(relation.sides[-1])


def _region_keys(tree: Node) -> Iterator[Hashable]:
    """However a set of reals is written, it has the same outermost ends."""
    try:
        ends = {end.expression for end in regions.Region(tree).ends} - {INFINITY, MINUS_INFINITY}
    except regions.NotARegion:
        return
    values = [_value(end) for end in ends]
    reals = sorted(value.real for value in values if isinstance(value, complex))
    yield (*reals[:1], *reals[-1:])


def _value(expression: Expression) -> Hashable:
    """At whole numbers, where factorials have a value too. Failing that, its variables."""
    names = frozenset(variables(expression))
    point = {name: 41 + zlib.crc32(name.encode(errors="replace")) % 59 for name in names}
    if (value := value_at(expression, point)) is None:
        return names
    try:
        key: Hashable = complex(value) or value
    except OverflowError:
        key = value
    return key
