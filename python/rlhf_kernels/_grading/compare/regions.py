"""Sets of real numbers, whether written as intervals, inequalities or operations on sets."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from rlhf_kernels._grading.compare.arithmetic import Arithmetic
from rlhf_kernels._grading.parse.tree import (
    INFINITY,
    MINUS_INFINITY,
    E,
    Expression,
    Named,
    Node,
    Ordered,
    Quantity,
    Relation,
    SetOperation,
    Unordered,
    quantity,
    variables,
)

INTERVALS = ("()", "[]", "(]", "[)")
_BELOW, _ABOVE = Quantity(MINUS_INFINITY), Quantity(INFINITY)
_OPERATORS = {"set": "union", "or": "union", "and": "intersection", ",": "list"}


class NotARegion(Exception):
    pass


class _Operation(NamedTuple):
    operands: list[_Shape]
    operators: list[str]


# An interval; a point is one whose ends are the same.
_Shape: TypeAlias = Ordered | _Operation


def says_region(node: Node) -> bool:
    """Whether the node can only be a set of numbers. (1, 2) may be a point, and 1, 2 a list."""
    if isinstance(node, Relation):
        return "=" not in node.signs and "≈" not in node.signs
    if isinstance(node, Named):
        return says_region(node.value)
    if isinstance(node, Unordered):
        return node.joint != "set" and any(map(says_region, node.entries))
    return isinstance(node, SetOperation)


class Region:
    """Raises `NotARegion` for any other node."""

    def __init__(self, node: Node) -> None:
        self.names: set[str] = set()
        self.ends: list[Quantity] = []
        self.shape = self._shape(node)
        if len(self.names) > 1:
            raise NotARegion

    def intervals(self) -> list[Node] | None:
        """Its pieces, if it is no more than their union."""
        shapes = list(_within(self.shape))
        if any({*shape.operators} - {"union"} for shape in shapes if isinstance(shape, _Operation)):
            return None
        return [shape for shape in shapes if isinstance(shape, Ordered)]

    def _shape(self, node: Node) -> _Shape:
        if isinstance(node, Named) and not node.parameters:
            self.names.add(node.name)
            return self._shape(node.value)
        if isinstance(node, Ordered) and node.brackets in INTERVALS and len(node.entries) == 2:
            low, high = map(quantity, node.entries)
            return self._interval(low, high, node.brackets)
        if isinstance(node, Relation):
            return self._inequality(node)
        if isinstance(node, SetOperation) and node.operators == ("such that",):
            condition = Region(node.operands[0])  # its variable is its own
            self.ends += condition.ends
            return condition.shape
        if isinstance(node, SetOperation):
            return _Operation([self._shape(part) for part in node.operands], list(node.operators))
        if isinstance(node, Unordered) and node.entries:
            return self._collection(node)
        return self._interval(quantity(node), quantity(node), "[]")

    def _collection(self, node: Unordered) -> _Shape:
        if node.joint == "set":
            if not all(map(quantity, node.entries)):
                raise NotARegion
        elif node.joint != "or" and not (
            says_region(node) and all(isinstance(one, Relation | Named) for one in node.entries)
        ):
            raise NotARegion
        name = _OPERATORS[node.joint]
        if name == "list" and not all(isinstance(one, Relation) for one in node.entries):
            name = "cases"
        return _Operation(
            [self._shape(one) for one in node.entries], [name] * (len(node.entries) - 1)
        )

    def _inequality(self, node: Relation) -> _Shape:
        sides, signs = node.sides, node.signs
        lone = [index for index, side in enumerate(sides) if type(side.expression) is str]
        subject = 1 if len(sides) == 3 else lone[0] if len(lone) == 1 else None
        if len(sides) == 3 and _is_length_or_e(sides[1].expression):
            lone.append(1)
        if subject not in lone or len(sides) > 3 or not says_region(node):
            raise NotARegion
        name = str(sides[subject].expression)
        self.names.add(name)
        if sum(name in variables(side.expression) for side in sides) > 1:
            raise NotARegion
        if signs == ("≠",):
            hole = sides[1 - subject]
            halves = [self._interval(_BELOW, hole, "()"), self._interval(hole, _ABOVE, "()")]
            return _Operation(halves, ["union"])
        if "≠" in signs:
            raise NotARegion
        low, _, high = (_BELOW, *sides, _ABOVE)[subject : subject + 3]
        before, after = ("<", *signs, "<")[subject : subject + 2]
        brackets = ("[" if before == "≤" else "(") + ("]" if after == "≤" else ")")
        return self._interval(low, high, brackets)

    def _interval(self, low: Quantity | None, high: Quantity | None, brackets: str) -> _Shape:
        if low is None or high is None:
            raise NotARegion
        self.ends += [low, high]
        return Ordered((low, high), brackets)


def _is_length_or_e(expression: Expression) -> bool:
    """Between two bounds, AB is a length and e an eccentricity."""
    if type(expression) is not tuple or expression[0] != "*":
        return expression == E
    return all(type(point) is str and point.isupper() for point in expression[1:])


def same_numbers(arithmetic: Arithmetic, first: Region, second: Region) -> bool:
    """Whether two regions with constant ends hold the same numbers, and some."""
    ends = first.ends + second.ends
    arithmetic.spend(10 * len(ends))
    finite = list(dict.fromkeys(end.expression for end in ends if end not in (_BELOW, _ABOVE)))
    if any(map(variables, finite)) or len({end.mark for end in ends} - {""}) > 1:
        return False
    places = arithmetic.decide(lambda: _places(arithmetic, finite))
    try:
        return _members(first.shape, places) == _members(second.shape, places) != 0
    except NotARegion:
        return False


def _places(arithmetic: Arithmetic, ends: list[Expression]) -> dict[Expression, int]:
    """Numbers the ends 2, 4, 6 along the line. The odd numbers are the stretches between them."""
    values = {end: arithmetic.value(end, {}) for end in ends}

    def order(a: Expression, b: Expression) -> int:
        return arithmetic.sign(arithmetic.subtract(values[a], values[b]))

    places: dict[Expression, int] = {MINUS_INFINITY: 0}
    place, previous = 0, None
    for end in sorted(ends, key=functools.cmp_to_key(order)):
        place += 2 * (previous is None or order(previous, end) != 0)
        places[end], previous = place, end
    places[INFINITY] = place + 2
    return places


def _members(shape: _Shape, places: dict[Expression, int]) -> int:
    """The places that a shape covers, as the bits of an integer."""
    if isinstance(shape, Ordered):
        low, high = (places[end.expression] for end in filter(None, map(quantity, shape.entries)))
        start, stop = low + (shape.brackets[0] == "("), high + (shape.brackets[1] == "]")
        if start >= stop or start == 0 or stop > places[INFINITY]:
            raise NotARegion  # (3, 1), or [0, ∞]
        return (1 << stop) - (1 << start)
    members = [_members(operand, places) for operand in shape.operands]
    # x > 1, x < 3 means both; x < 1, x > 3 and x < 1, x = 3 can only mean either.
    if "list" in shape.operators and (both := functools.reduce(operator.and_, members)):
        return both
    if "list" in shape.operators or "cases" in shape.operators:
        if sum(members) != functools.reduce(operator.or_, members):
            raise NotARegion  # some overlap
        return sum(members)
    if len(set(shape.operators)) > 1 and shape.operators.count("intersection"):
        raise NotARegion  # the order of the operations is not agreed
    result = members[0]
    for name, other in zip(shape.operators, members[1:], strict=True):
        if name == "union":
            result |= other
        else:
            result &= ~other if name == "difference" else other
    return result


def _within(shape: _Shape) -> Iterator[_Shape]:
    yield shape
    if isinstance(shape, _Operation):
        for operand in shape.operands:
            yield from _within(operand)
