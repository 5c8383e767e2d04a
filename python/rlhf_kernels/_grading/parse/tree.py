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
CHOICES = frozenset("ABCDEFGHIJ")
COUNTING = frozenset(["!", "binomial"])  # the operators that take whole numbers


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
    """An answer, and the numbers that its variable runs over, or a remark: kπ, k ∈ Z."""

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


@dataclass(slots=True, unsafe_hash=True)
class Stated:
    """A value after words, notation or working that is not read: E[k] = 100, 2n = 6 ⇒ n = 3."""

    subject: str
    value: Node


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
    | Stated
)


def quantity(node: Node) -> Quantity | None:
    """The node as a single value, if it can be one."""
    if isinstance(node, Words):
        return node.product
    return node if isinstance(node, Quantity) else None


def nodes(tree: Node) -> Iterator[Node]:
    """The tree, and the nodes that hold its values, from the left."""
    yield tree
    match tree:
        case Option(_, only) | Qualified(only) | Stated(_, only) | Named(_, _, only):
            yield from nodes(only)
        case Ordered(many) | Unordered(many) | SetOperation(many) | Relation(many) | Ratio(many):
            for node in many:
                yield from nodes(node)


def parts(expression: Expression) -> Iterator[Expression]:
    """The expression, and all that it is made of."""
    stack = [expression]
    while stack:
        yield (part := stack.pop())
        if type(part) is tuple:
            stack += part[1:]


def operator(expression: Expression) -> str:
    """Empty for a rational or a variable."""
    return str(expression[0]) if type(expression) is tuple else ""


def factors(expression: Expression, side: int = 1) -> Iterator[tuple[Any, int]]:
    """What it multiplies by, with 1, and divides by, with -1. A minus is the factor -1."""
    match expression:
        case ("*", *operands):
            for operand in operands:
                yield from factors(operand, side)
        case ("1/", operand):
            yield from factors(operand, -side)
        case ("-", operand):
            yield -1, side
            yield from factors(operand, side)
        case _:
            yield expression, side


def is_number(expression: Expression) -> bool:
    """Whether it was written as a numeral: an integer, decimal or fraction, or 3 * 10^8."""
    match expression:
        case ("^", 10, int()) | ("-", ("^", 10, int())):
            return True
        case ("*", mantissa, ("^", 10, int())):
            return type(mantissa) in EXACT
    return type(expression) in EXACT


def is_rational(expression: Expression) -> bool:
    """Whether it is made of numerals by the four operations, whole powers and counting."""
    match expression:
        case ("^", base, exponent):
            return type(exponent) is int and is_rational(base)
        case ("+" | "-" | "*" | "1/" | "!" | "binomial", *operands):
            return all(map(is_rational, operands))
    return type(expression) in EXACT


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
