"""When two trees are the same answer."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

from rlhf_kernels._grading import regions, sampling
from rlhf_kernels._grading.arithmetic import Arithmetic, Undefined
from rlhf_kernels._grading.tree import (
    INFINITY,
    MINUS_INFINITY,
    Expression,
    Named,
    Node,
    Option,
    Ordered,
    Qualified,
    Quantity,
    Ratio,
    Relation,
    Unordered,
    Words,
    negated,
    parts,
    quantity,
    quotient,
    radians,
    renamed,
    variables,
)

_EXACT = (int, Fraction)
_INFINITIES = (INFINITY, MINUS_INFINITY)
_VECTORS = ("row", "column", "<>")
# How far the right of ≈ may be from the left.
_APPROXIMATELY = Fraction(1, 20)


class Comparison:
    """One answer against one reference. Raises `Unreadable` where the arithmetic gives out."""

    def __init__(self, rtol: Fraction | int) -> None:
        self._rtol = rtol
        self._arithmetic = Arithmetic()

    def same(self, answer: Node, reference: Node) -> bool:
        if type(answer) is Quantity and type(reference) is Quantity:
            return self._same_quantity(answer, reference, self._rtol)
        self._arithmetic.spend(15)
        if answer == reference:
            return True
        if isinstance(answer, Qualified) or isinstance(reference, Qualified):
            return self._same_qualified(answer, reference)
        if isinstance(answer, Option) or isinstance(reference, Option):
            return self._same_option(answer, reference)
        answer, reference = self._concluded(answer), self._concluded(reference)
        if type(answer) is type(reference) and self._same_of_a_kind(answer, reference):
            return True
        if regions.says_region(answer) or regions.says_region(reference):
            return self._same_region(answer, reference)
        if type(answer) is type(reference):
            return False
        if _names_a_combination(answer) and (value := quantity(reference)):
            return self._same_quantity(answer.sides[1], value, self._rtol)  # type: ignore[union-attr]
        return self._same_across_kinds(answer, reference)

    def _same_quantity(self, a: Quantity, b: Quantity, rtol: Fraction | int) -> bool:
        self._arithmetic.spend(3)
        if a.mark and b.mark:
            return a.mark == b.mark and self._same_value(a.expression, b.expression, rtol)
        if self._same_value(a.expression, b.expression, rtol):
            return True
        mark, unmarked = a.mark or b.mark, (b if a.mark else a).expression
        # A rational is never an angle in radians, except by rounding.
        if mark == "%" or (mark == "°" and type(unmarked) not in _EXACT):
            return self._same_value(_as_number(a), _as_number(b), rtol)
        return False

    def _same_value(self, a: Expression, b: Expression, rtol: Fraction | int) -> bool:
        if a == b:
            return True
        if (not rtol and type(a) in _EXACT and type(b) in _EXACT) or a in _INFINITIES:
            return False
        return b not in _INFINITIES and sampling.same_function(self._arithmetic, a, b, rtol)

    def _concluded(self, node: Node) -> Node:
        """The value of a true chain such as 6/2 = 3 or √2 ≈ 1.41; or the only entry of {6}."""
        if isinstance(node, Named) and isinstance(node.value, Relation):
            return Named(node.name, node.parameters, self._concluded(node.value), None)
        if isinstance(node, Unordered) and len(node.entries) == 1:
            value = quantity(node.entries[0])
            # {x} may be the fractional part of x.
            return node if value and variables(value.expression) else node.entries[0]
        if not isinstance(node, Relation) or regions.says_region(node):
            return node
        if not {"=", "≈"}.issuperset(node.signs):
            return node
        exact = len(list(itertools.takewhile("=".__eq__, node.signs)))
        for index, (left, right) in enumerate(itertools.pairwise(node.sides)):
            if not self._same_quantity(left, right, 0 if index < exact else _APPROXIMATELY):
                return node
        marks = [side.mark for side in node.sides if side.mark]
        value = node.sides[exact]
        return value if value.mark or "%" in marks or "°" in marks else _marked(value, marks)

    def _same_qualified(self, a: Node, b: Node) -> bool:
        """Like a mark, a domain on one side only is dropped; but it changes an inequality."""
        domains = {node.domain for node in (a, b) if isinstance(node, Qualified)}
        first, second = (node.value if isinstance(node, Qualified) else node for node in (a, b))
        if type(a) is not type(b) and domains != {"real"} and _bounds_a_variable(first, second):
            return False
        return len(domains) == 1 and self.same(first, second)

    def _same_option(self, a: Node, b: Node) -> bool:
        """An answer's letter alone is not enough: its text may be that of another option."""
        if isinstance(a, Option) and isinstance(b, Option):
            return a.letter == b.letter and self.same(a.value, b.value)
        if isinstance(b, Option):
            return self.same(a, b.letter if _is_letter(a) else b.value)
        return isinstance(a, Option) and not _is_letter(b) and self.same(a.value, b)

    def _same_of_a_kind(self, a: Node, b: Node) -> bool:
        if isinstance(a, Quantity) and isinstance(b, Quantity):
            return self._same_quantity(a, b, self._rtol)
        if isinstance(a, Words) and isinstance(b, Words):
            is_variable = len(a.letters) == 1 and not (a.is_choice or b.is_choice)
            return a.letters == b.letters if is_variable else a.letters.lower() == b.letters.lower()
        if isinstance(a, Ordered) and isinstance(b, Ordered):
            return _brackets_agree(a, b) and self._by_place(a.entries, b.entries)
        if isinstance(a, Unordered) and isinstance(b, Unordered):
            return self._same_list(a, b)
        if isinstance(a, Named) and isinstance(b, Named):
            return self._same_named(a, b)
        if isinstance(a, Relation) and isinstance(b, Relation):
            return self._same_relation(a, b)
        return isinstance(a, Ratio) and isinstance(b, Ratio) and self._same_ratio(a, b)

    def _same_across_kinds(self, a: Node, b: Node) -> bool:
        """Writes one side as the other is written, where that leaves no doubt."""
        if (other := _rewritten(a, like=b)) is not None:
            return self.same(other, b)
        other = _rewritten(b, like=a)
        return other is not None and self.same(a, other)

    def _by_place(self, a: Sequence[Node], b: Sequence[Node]) -> bool:
        return len(a) == len(b) and all(map(self.same, a, b))

    def _in_any_order(self, a: Sequence[Node], b: Sequence[Node]) -> bool:
        if len(a) != len(b):
            return False
        self._arithmetic.spend(10 * len(a))
        first, second = Counter(a), Counter(b)
        unmatched = list((second - first).elements())
        for entry in (first - second).elements():
            for index, other in enumerate(unmatched):
                if self._may_match(entry, other):
                    del unmatched[index]
                    break
            else:
                return False
        return True

    def _may_match(self, a: Node, b: Node) -> bool:
        """An entry without a value, such as 9^9^9, can still match its twin further on."""
        try:
            return self.same(a, b)
        except Undefined:
            return False

    def _same_list(self, a: Unordered, b: Unordered) -> bool:
        if regions.says_region(a) and (a.joint == "or") != (b.joint == "or"):
            return False
        # x = 1, y = 2 is not the bare list 2, 1.
        is_ordered = any(_is_system(one) and not _has_names(two) for one, two in ((a, b), (b, a)))
        if is_ordered:
            return "set" not in (a.joint, b.joint) and self._by_place(a.entries, b.entries)
        if _is_system(a) and (a.joint == "or") != (b.joint == "or"):
            return False
        return self._in_any_order(a.entries, b.entries)

    def _same_named(self, a: Named, b: Named) -> bool:
        if a.name != b.name:
            return bool(a.equation and b.equation and self._same_relation(a.equation, b.equation))
        if a.parameters == b.parameters:
            return self.same(a.value, b.value)
        # f(x) = x is f(t) = t.
        names = a.parameters + b.parameters
        if not (a.parameters and b.parameters):
            return not any(name.isdigit() for name in names) and self.same(a.value, b.value)
        if len(a.parameters) != len(b.parameters) or len(set(names)) < len(names):
            return False
        if not (isinstance(b.value, Quantity) and all(name.isalpha() for name in names)):
            return False
        swap = dict(zip(names, b.parameters + a.parameters, strict=True))
        return self.same(a.value, Quantity(renamed(b.value.expression, swap), b.value.mark))

    def _same_relation(self, a: Relation, b: Relation) -> bool:
        marks = [{side.mark for side in one.sides} - {""} for one in (a, b)]
        if a.signs != b.signs or (all(marks) and marks[0] != marks[1]) or "≈" in a.signs:
            return False
        return all(
            sampling.proportional(self._arithmetic, first, second, positive=sign in "<≤")
            for sign, first, second in zip(a.signs, _differences(a), _differences(b), strict=True)
        )

    def _same_ratio(self, a: Ratio, b: Ratio) -> bool:
        if self._by_place(a.parts, b.parts):
            return True
        if a.is_clock or b.is_clock or any(part.mark for part in a.parts + b.parts):
            return False
        return self._by_place(_over_last(a), _over_last(b))

    def _same_region(self, a: Node, b: Node) -> bool:
        try:
            first, second = regions.Region(a), regions.Region(b)
        except regions.NotARegion:
            return False
        self._arithmetic.spend(10 * len(first.ends + second.ends))
        if len(first.names | second.names) > 1:
            return False
        ours, theirs = first.intervals(), second.intervals()
        if ours and theirs and self._in_any_order(ours, theirs):
            return True
        return regions.same_numbers(self._arithmetic, first, second)


def _rewritten(node: Node, like: Node) -> Node | None:
    if isinstance(node, Named):
        if isinstance(like, Relation):
            return node.equation
        if isinstance(like, Unordered) and _is_system(like):
            return _as_system(node)
        return None if _is_implicit(node) else node.value
    if isinstance(node, Words):
        return node.product if isinstance(like, Quantity | Ratio) else None
    if isinstance(node, Ratio) and isinstance(like, Quantity):
        is_plain = len(node.parts) == 2 and not (node.is_clock or any(p.mark for p in node.parts))
        return _over_last(node)[0] if is_plain else None
    if isinstance(node, Unordered) and isinstance(like, Ordered) and node.joint in (",", "and"):
        names = [entry.name for entry in node.entries if isinstance(entry, Named)]
        # Two bare numbers in brackets may be an interval, and names must be in the usual order.
        is_tuple = _is_system(node) and names == sorted(names)
        if is_tuple or (not names and len(node.entries) > 2 and node.joint == ","):
            return Ordered(node.entries, "()")
    return None


def _as_system(node: Named) -> Node | None:
    """(x, y) = (1, 2) as x = 1, y = 2."""
    names, value = node.name[1:-1].split(","), node.value
    if node.name[0] != "(" or not isinstance(value, Ordered) or len(value.entries) != len(names):
        return None
    pairs = zip(names, value.entries, strict=True)
    return Unordered(tuple(Named(name, (), quantity(x) or x, None) for name, x in pairs), ",")


def _is_system(node: Unordered) -> bool:
    """Whether the entries are given to different names. x_1 and x_2 are roots of one."""
    names = {entry.name.partition("_")[0] for entry in node.entries if isinstance(entry, Named)}
    return len(names) > 1


def _has_names(node: Unordered) -> bool:
    return all(isinstance(entry, Named | Relation) for entry in node.entries)


def _is_implicit(node: Named) -> bool:
    """x = 2x - 3 is an equation, and does not give x."""
    sides = node.equation.sides if node.equation else ()
    return bool(sides and variables(sides[0].expression) & variables(sides[1].expression))


def _names_a_combination(node: Node) -> bool:
    """m + n = 6 gives the number that was asked for; 2x = 6 is a step on the way to one."""
    if not isinstance(node, Relation) or node.signs != ("=",):
        return False
    left, right = (side.expression for side in node.sides)
    has_numbers = any(type(part) in _EXACT for part in parts(left))
    return len(variables(left)) > 1 and not has_numbers and not variables(right) and right != 0


def _bounds_a_variable(*nodes: Node) -> bool:
    return any(isinstance(node, Relation) or regions.says_region(node) for node in nodes)


def _is_letter(node: Node) -> bool:
    return isinstance(node, Words) and len(node.letters) == 1


def _brackets_agree(a: Ordered, b: Ordered) -> bool:
    kinds = {a.brackets, b.brackets}
    if len(kinds) == 1:
        return True
    if not kinds <= {"()", "[]", *_VECTORS} or kinds == {"row", "column"}:
        return False
    # (1, 2) and [1, 2] are different intervals.
    return len(a.entries) > 2 or kinds != {"()", "[]"}


def _as_number(value: Quantity) -> Expression:
    if value.mark == "°":
        return radians(value.expression)
    return quotient(value.expression, 100) if value.mark else value.expression


def _marked(value: Quantity, marks: list[str]) -> Quantity:
    return Quantity(value.expression, marks[-1]) if marks else value


def _differences(relation: Relation) -> list[Expression]:
    pairs = itertools.pairwise(side.expression for side in relation.sides)
    return [("+", left, negated(right)) for left, right in pairs]


def _over_last(ratio: Ratio) -> list[Quantity]:
    *others, last = (part.expression for part in ratio.parts)
    return [Quantity(quotient(part, last)) for part in others]
