"""What an answer is read into. Equal nodes are the same answer, without any arithmetic."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

# A rational, a variable's name, or (operator, *operands). A constant has no operands.
Expression: TypeAlias = int | Fraction | str | tuple[Any, ...]

EXACT = (int, Fraction)
# Arithmetic on long integers takes more than linear time, so a number's length and its exponent
# are bounded. The length is under 640, the lowest limit that Python's int() can be given.
MAX_DIGITS = 600

PI, E, IMAGINARY_UNIT, INFINITY = ("pi",), ("e",), ("i",), ("infinity",)
MINUS_INFINITY = ("-", INFINITY)
CHOICES = frozenset("ABCDEFGH")


class Unreadable(Exception):
    """The text is outside the grammar, is ambiguous, or is past a limit."""


@dataclass(slots=True, unsafe_hash=True)
class Quantity:
    """An expression, and its unit, currency, degree, percent or base mark."""

    expression: Expression
    mark: str = ""


@dataclass(slots=True, unsafe_hash=True)
class Words:
    """Letters alone, which may also be a product of variables. A choice is set in text or ()."""

    letters: str
    product: Quantity | None
    is_choice: bool


@dataclass(slots=True, unsafe_hash=True)
class Option:
    """A choice's letter, followed by what it stands for: (B) 12."""

    letter: Words
    value: Node


@dataclass(slots=True, unsafe_hash=True)
class Qualified:
    """An answer, and the numbers that its variable runs over: kπ, k ∈ Z."""

    value: Node
    domain: str


@dataclass(slots=True, unsafe_hash=True)
class Ratio:
    """2:3; or 4:30, which may be a time of day."""

    parts: tuple[Quantity, ...]
    is_clock: bool


@dataclass(slots=True, unsafe_hash=True)
class Ordered:
    """A tuple or an interval in its two brackets; or a "row", "column" or "matrix" of rows."""

    entries: tuple[Node, ...]
    brackets: str


@dataclass(slots=True, unsafe_hash=True)
class Unordered:
    """A "set", or a list that is joined by ",", "or" or "and"."""

    entries: tuple[Node, ...]
    joint: str


@dataclass(slots=True, unsafe_hash=True)
class SetOperation:
    """Sets, with "union", "intersection" or "difference" between each two, from left to right.

    {x | x > 2} is the one operand x = (x > 2), with "such that".
    """

    operands: tuple[Node, ...]
    operators: tuple[str, ...]


@dataclass(slots=True, unsafe_hash=True)
class Relation:
    """A chain of "=", "≈", "≠", "<" and "≤". A descending one is stored in reverse."""

    sides: tuple[Quantity, ...]
    signs: tuple[str, ...]


@dataclass(slots=True, unsafe_hash=True)
class Named:
    """x = 6, f(x) = 2x or x ∈ [0, 1]. The equation is there if both sides are expressions."""

    name: str
    parameters: tuple[str, ...]
    value: Node
    equation: Relation | None


Node: TypeAlias = (
    Quantity
    | Words
    | Option
    | Qualified
    | Ratio
    | Ordered
    | Unordered
    | SetOperation
    | Relation
    | Named
)


def quantity(node: Node) -> Quantity | None:
    """The node as a single value, if it can be one."""
    if isinstance(node, Words):
        return node.product
    return node if isinstance(node, Quantity) else None


def parts(expression: Expression) -> Iterator[Expression]:
    """The expression, and all that it is made of."""
    stack = [expression]
    while stack:
        yield (part := stack.pop())
        if type(part) is tuple:
            stack += part[1:]


def variables(expression: Expression) -> set[str]:
    return {part for part in parts(expression) if type(part) is str}


def renamed(expression: Expression, names: Mapping[str, str]) -> Expression:
    if type(expression) is tuple:
        return (expression[0], *(renamed(operand, names) for operand in expression[1:]))
    return names.get(expression, expression) if type(expression) is str else expression


def negated(expression: Expression) -> Expression:
    if isinstance(expression, (tuple, str)):
        return ("-", expression)
    return -expression


def quotient(top: Expression, bottom: Expression) -> Expression:
    if type(top) is int and type(bottom) is int and bottom:
        return Fraction(top, bottom)
    return ("*", top, ("1/", bottom))


def radians(degrees: Expression) -> Expression:
    return ("*", degrees, PI, Fraction(1, 180))
