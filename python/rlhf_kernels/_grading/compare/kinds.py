"""What kind of answer a tree is, and how one kind is written as another. No arithmetic."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from fractions import Fraction

from rlhf_kernels._grading.compare import regions
from rlhf_kernels._grading.parse.tokens import TRIGONOMETRY, folded
from rlhf_kernels._grading.parse.tree import (
    CHOICES,
    EXACT,
    Expression,
    Named,
    Node,
    Ordered,
    Quantity,
    Ratio,
    Relation,
    Unordered,
    Words,
    operator,
    parts,
    quantity,
    quotient,
    radians,
    variables,
)

_VECTORS = ("row", "column", "<>")
_SYMBOL = re.compile(r"[^=(),|]+")
_TRUTHS = {"yes": "true", "no": "false"}
_FAMILIES = ("abcd", "pqr", "xyz")


def written_like(node: Node, like: Node) -> Node | None:
    """The node as the other's kind of answer, where that leaves no doubt."""
    if isinstance(node, Named):
        if isinstance(like, Relation):
            return node.equation
        if isinstance(like, Unordered) and is_system(like):
            return _as_system(node)
        return None if is_implicit(node) or is_out_of_order(node) else node.value
    if isinstance(node, Words):
        letters = list(node.letters)
        if isinstance(like, Unordered) and node.letters.isupper() and letters == sorted(letters):
            return Unordered(tuple(Words(one, Quantity(one), True) for one in letters), ",")  # ACD
        return node.product if isinstance(like, Quantity | Ratio) else None
    if isinstance(node, Ratio) and isinstance(like, Quantity):
        top, bottom = node.parts[0].expression, node.parts[-1].expression
        is_reduced = type(top) is int and type(bottom) is int and math.gcd(top, bottom) == 1
        is_plain = len(node.parts) == 2 and not any(part.mark for part in node.parts)
        return over_last(node)[0] if is_plain and (is_reduced or not node.is_clock) else None
    if isinstance(node, Unordered) and isinstance(like, Ordered) and node.joint in (",", "and"):
        any_is_named = any(isinstance(entry, Named) for entry in node.entries)
        # Two bare numbers in brackets may be an interval.
        if is_system(node) or (not any_is_named and len(node.entries) > 2 and node.joint == ","):
            return Ordered(node.entries, "()")
    return None


def _as_system(node: Named) -> Node | None:
    """(x, y) = (1, 2) as x = 1, y = 2."""
    names, value = node.name[1:-1].split(","), node.value
    if node.name[0] != "(" or not isinstance(value, Ordered) or len(value.entries) != len(names):
        return None
    pairs = zip(names, value.entries, strict=True)
    return Unordered(tuple(Named(name, (), quantity(x) or x, None) for name, x in pairs), ",")


def is_system(node: Unordered) -> bool:
    """Whether the entries are given to different names. x_1 and x_2 are roots of one."""
    names = {_unnumbered(entry.name) for entry in node.entries if isinstance(entry, Named)}
    return len(names) > 1


def has_names(node: Unordered) -> bool:
    return all(isinstance(entry, Named | Relation) for entry in node.entries)


def is_implicit(node: Named) -> bool:
    """x = 2x - 3 is an equation, and does not give x."""
    sides = node.equation.sides if node.equation else ()
    return bool(sides and variables(sides[0].expression) & variables(sides[1].expression))


def is_out_of_order(node: Node) -> bool:
    """Whether names such as y, x show that the places are not the usual ones."""
    if isinstance(node, Ordered | Unordered):
        names = [entry.name for entry in node.entries if isinstance(entry, Named)]
    else:
        names = node.name[1:-1].split(",") if isinstance(node, Named) else []
    letters = {name[:1] for name in names}
    is_family = len(letters) == 1 or any(letters <= set(family) for family in _FAMILIES)
    return (
        is_family and names != sorted(names) and all(len(n.partition("_")[0]) == 1 for n in names)
    )


def as_roots(node: Unordered) -> Sequence[Node]:
    """x_1 = 1, x_2 = 3 as x = 1, x = 3."""
    return [
        Named(_unnumbered(one.name), one.parameters, one.value, None)
        if isinstance(one, Named)
        else one
        for one in node.entries
    ]


def _unnumbered(name: str) -> str:
    return name[:-2] if name[-2:-1] == "_" and name[-1].isdigit() else name


def bounds_a_variable(*nodes: Node) -> bool:
    return any(isinstance(node, Relation) or regions.says_region(node) for node in nodes)


def gives_its_variable(relation: Relation) -> bool:
    """Whether one variable stands alone, and all else is constant: x = 3, or 1 < x < 2."""
    varying = [side.expression for side in relation.sides if variables(side.expression)]
    return len(varying) == 1 and type(varying[0]) is str


def is_solved(relation: Relation) -> bool:
    """Whether it is an inequality that bounds one variable by constants."""
    return regions.says_region(relation) and gives_its_variable(relation)


def is_letter(node: Node) -> bool:
    return isinstance(node, Words) and len(node.letters) == 1


def is_choice(node: Node) -> bool:
    return isinstance(node, Words) and node.letters in CHOICES


def brackets_agree(a: Ordered, b: Ordered) -> bool:
    kinds = {a.brackets, b.brackets}
    if len(kinds) == 1:
        return True
    if not kinds <= {"()", "[]", *_VECTORS} or kinds == {"row", "column"}:
        return False
    # (1, 2) and [1, 2] are different intervals.
    return len(a.entries) > 2 or kinds != {"()", "[]"}


def word(letters: str) -> str:
    """In one spelling: Yes is true."""
    return _TRUTHS.get(lower := folded(letters), lower)


def as_number(value: Quantity) -> Expression:
    """Of a value with no mark, or in degrees or percent."""
    if value.mark == "°":
        return radians(value.expression)
    return quotient(value.expression, 100) if value.mark else value.expression


def over_last(ratio: Ratio) -> list[Quantity]:
    *others, last = (part.expression for part in ratio.parts)
    return [Quantity(_divided(part, last)) for part in others]


def _divided(top: Expression, bottom: Expression) -> Expression:
    if isinstance(top, EXACT) and isinstance(bottom, EXACT) and bottom:
        return Fraction(top) / bottom
    return quotient(top, bottom)


def same_name(a: str, b: str) -> bool:
    """E is also E_1 or E_total, and v_T is v_term. But E_1 is not E_2, nor x_1 x_12."""
    (stem, _, short), (other, _, long) = (name.partition("_") for name in sorted((a, b), key=len))
    is_short_for = not short or (long.isalpha() and long.lower().startswith(short.lower()))
    return a == b or (stem == other and is_short_for and _SYMBOL.fullmatch(stem + long) is not None)


def names_a_quantity(left: Expression, *, in_answer: bool) -> bool:
    """Whether the left of an equation is what was asked for, and not a curve or a step.

    In a reference, plain letters are a condition: 6 does not answer m + n = 6.
    """
    names, numerals = variables(left), any(type(part) in EXACT for part in parts(left))
    if not in_answer:
        is_quotient = any(operator(part) == "1/" for part in parts(left))
        has_subscripts = any("_" in name for name in names)
        return (
            len(names) > 1
            and not numerals
            and names != {"x", "y"}
            and (is_quotient or has_subscripts)
        )
    if operator(left) in ("floor", "ceil"):
        return True
    if numerals and not names.isdisjoint("xy"):
        return False
    is_call = any(name.endswith("()") for name in names)
    return len(names) > 1 or is_call or (operator(left) in TRIGONOMETRY and not numerals)
