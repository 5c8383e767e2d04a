"""Whether two expressions are one function, by their values at fixed points."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import partial

from rlhf_kernels._grading.compare.arithmetic import Arithmetic, Point, Undefined, Value
from rlhf_kernels._grading.parse.tree import (
    COUNTING,
    Expression,
    Unreadable,
    factors,
    is_rational,
    parts,
)

MAX_VARIABLES = 16
_MIN_AGREEMENTS = 2
_MAX_LANDMARKS = 4
# The sizes up to which the fixed points lie close enough, and past which no point is put.
_COVERED, _FARTHEST = 1000, 10**100

_RATIONAL = frozenset("+ - * 1/ apply abs min max floor ceil".split())
# Two functions that are made of these agree everywhere if they agree on a stretch.
_SMOOTH = frozenset("+ - * 1/ apply floor ceil exp sin cos tan cot sec csc sinh cosh tanh".split())
_CORNERED = frozenset(["abs", "min", "max"])


def _tables() -> tuple[list[list[Fraction]], list[list[Fraction]], list[list[int]]]:
    """Points near the origin; points of all sizes and signs; and whole numbers."""
    draw = random.Random(0).random  # the one method whose sequence Python keeps across versions

    def around(size: float, is_negative: int) -> Fraction:
        return Fraction(int(size * (900 + 200 * draw())) * (-1) ** is_negative, 1009)

    each = range(MAX_VARIABLES)
    near = [[around(0.6 + 2 * draw(), (row + n) % 3 == 1) for n in each] for row in range(3)]
    sizes = (0.2, 0.75, 1.3, 2.5, 4.5, 13, 70, 2000)
    # Four variables take all their signs, and each takes every size with both signs.
    wide = [
        [
            around(sizes[(row // 2 + 3 * n) % 8], (row * (2 * (n // 4) + 1) >> n % 4) % 2)
            for n in each
        ]
        for row in range(16)
    ]
    whole = [[2 + int(28 * draw()) for _ in each] for _ in range(16)]
    return near, wide, whole


_NEAR, _WIDE, _WHOLE = _tables()


def same_value(
    arithmetic: Arithmetic, first: Expression, second: Expression, rtol: Fraction | int
) -> bool:
    try:
        return _same_function(arithmetic, first, second, rtol)
    except Undefined:
        return _same_function(arithmetic, *_without_scale(first, second), rtol)


def _without_scale(a: Expression, b: Expression) -> tuple[Expression, Expression]:
    """Both over the second's rational factor: 2^999 √8 meets 2^1000 √2 at an ordinary size."""
    scale: list[Expression] = []
    rests: tuple[list[Expression], list[Expression]] = [], []
    for expression, rest, sign in zip((a, b), rests, (1, -1), strict=True):
        for factor, side in factors(expression):
            if is_rational(factor):
                scale.append(factor if side == sign else ("1/", factor))
            else:
                rest.append(factor if side == 1 else ("1/", factor))
    if not (scale and all(rests)):
        raise Undefined
    return ("*", *scale, *rests[0]), ("*", *rests[1])


def _same_function(
    arithmetic: Arithmetic, first: Expression, second: Expression, rtol: Fraction | int
) -> bool:
    pair = _Pair(arithmetic, first, second)
    # Two roots of one radicand are the same, and need no search for a change of branch.
    if pair.names and (inner := _only_difference(first, second)):
        with contextlib.suppress(Undefined):
            if _same_function(arithmetic, *inner, 0):
                return True

    def agree(point: Point) -> bool:
        a, b = pair.at(point)
        return arithmetic.equal(a, b, rtol)

    return pair.always(agree)


def proportional(
    arithmetic: Arithmetic, first: Expression, second: Expression, *, positive: bool
) -> bool:
    """Whether one is the other times a constant that is not 0, and neither is constant."""
    pair = _Pair(arithmetic, first, second)
    anchor: Point | None = None
    varies = False

    def agree(point: Point) -> bool:
        nonlocal anchor, varies
        a0, b0 = pair.at(anchor or point)
        if not (a0 and b0):
            raise Undefined
        a, b = pair.at(point) if anchor else (a0, b0)
        anchor = anchor or point
        varies = varies or not arithmetic.equal(a, a0)
        if positive and arithmetic.sign(arithmetic.multiply(a0, b0)) < 0:
            return False
        return arithmetic.equal(arithmetic.multiply(a, b0), arithmetic.multiply(b, a0))

    return bool(pair.names) and pair.always(agree) and varies


def _only_difference(first: Expression, second: Expression) -> tuple[Expression, Expression] | None:
    """The arguments of one root or function, if the expressions are alike in all else."""
    while type(first) is type(second) is tuple and len(first) == len(second):
        operator = first[0]
        differences = [(a, b) for a, b in zip(first, second, strict=True) if a != b]
        if operator != second[0] or len(differences) != 1:
            break
        first, second = differences[0]
        if operator not in ("+", "-", "*", "1/"):
            return first, second
    return None


class _Pair:
    def __init__(self, arithmetic: Arithmetic, first: Expression, second: Expression) -> None:
        self._arithmetic = arithmetic
        self._expressions = first, second
        self._survey = _Survey()
        self.names = sorted(self._survey.names(first))
        self._has_same_names = self.names == sorted(self._survey.names(second))
        arithmetic.spend(10 + 2 * self._survey.size)
        self._is_outside = False

    def at(self, point: Point) -> tuple[Value, Value]:
        arithmetic, (first, second) = self._arithmetic, self._expressions
        if point and not (self._survey.is_rational or self._survey.varying & COUNTING):
            point = arithmetic.rounded(point)
        arithmetic.left_reals = False
        a = arithmetic.value(first, point)
        first_left_reals, arithmetic.left_reals = arithmetic.left_reals, False
        b = arithmetic.value(second, point)
        self._is_outside = first_left_reals and arithmetic.left_reals
        return a, b

    def always(self, agree: Callable[[Point], bool]) -> bool:
        """Whether they agree at every point, except where neither is a real function."""
        if not self._has_same_names:
            return False
        if not self.names:
            return self._arithmetic.decide(partial(agree, {}))
        if len(self.names) > MAX_VARIABLES:
            raise Unreadable
        agreements = 0
        for row in self._rows():
            question = partial(agree, dict(zip(self.names, row, strict=False)))
            try:
                # The first points settle the formula. The others look for a change of branch.
                if self._arithmetic.decide(question, roughly=agreements >= len(_NEAR)):
                    agreements += 1
                elif not self._is_outside:
                    return False
            except Undefined:
                continue
        first, second = map(self._unturned, self._expressions)
        if agreements < _MIN_AGREEMENTS or first != second:
            raise Unreadable
        return True

    def _unturned(self, expression: Expression) -> int:
        """How many absolute values showed no corner: |x^2 - 7x + 12| has one between the points."""
        signs = self._arithmetic.signs
        return sum(len(signs.get(part, ())) == 1 for part in parts(expression)) if signs else 0

    def _rows(self) -> Iterator[Sequence[Fraction | int]]:
        varying, count = self._survey.varying, len(self.names)
        if varying & COUNTING:
            yield from _WHOLE
            for size in self._landmarks():
                if 20 < size < 300:
                    yield [n + size for n in _WHOLE[0][:count]]
            return
        yield from _NEAR
        if varying <= _SMOOTH:
            return
        yield from _WIDE
        sizes = self._landmarks()
        for size in [*sizes, *(4 * size**2 for size in sizes[:1])]:
            if size > _COVERED or varying & _CORNERED:
                yield [size + abs(x) / 8 for x in _NEAR[0][:count]]
                yield [-size - abs(x) / 8 for x in _NEAR[1][:count]]

    def _landmarks(self) -> list[int]:
        """The largest constants: near them a function has its corners, or its first values."""
        sizes = set()
        for constant in self._survey.constants:
            with contextlib.suppress(Undefined):
                value = self._arithmetic.decide(partial(self._arithmetic.value, constant, {}))
                sizes.add(int(min(abs(value), _FARTHEST)))
        return sorted(sizes, reverse=True)[:_MAX_LANDMARKS]


class _Survey:
    """What expressions are made of."""

    def __init__(self) -> None:
        self.size = 0
        self.constants: set[Expression] = set()
        # The operators that act on variables.
        self.varying: set[str] = set()
        self.is_rational = True

    def names(self, expression: Expression) -> set[str]:
        self.size += 1
        if type(expression) is str:
            return {expression}
        if not isinstance(expression, tuple):
            return set()
        operator, *operands = expression
        found = [self.names(operand) for operand in operands]
        if operator == "^":
            # A whole power is a product, and a power of a constant is an exponential.
            operator = "*" if type(operands[1]) is int else "^" if found[0] else "exp"
        self.is_rational &= operator in _RATIONAL
        if any(found):
            self.varying.add(operator)
            self.constants.update(x for x, names in zip(operands, found, strict=True) if not names)
        return set().union(*found)
