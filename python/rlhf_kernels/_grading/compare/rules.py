"""When two trees are the same answer."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

from rlhf_kernels._grading.compare import kinds, regions, sampling, working
from rlhf_kernels._grading.compare.arithmetic import BUDGET, Arithmetic, Undefined
from rlhf_kernels._grading.parse.tree import (
    CHOICES,
    EXACT,
    INFINITY,
    MINUS_INFINITY,
    PI,
    Expression,
    Named,
    Node,
    Option,
    Ordered,
    Qualified,
    Quantity,
    Ratio,
    Relation,
    Stated,
    Unordered,
    Words,
    negated,
    parts,
    quantity,
    renamed,
    variables,
)

_INFINITIES = (INFINITY, MINUS_INFINITY)
# How far the right of ≈ may be from the left.
_APPROXIMATELY = Fraction(1, 20)


class Comparison:
    """One answer against one reference. Raises `Unreadable` where the arithmetic gives out.

    With `solved`, each value of the answer must also be worked out as far as the reference's.
    """

    def __init__(self, rtol: Fraction | int, solved: bool = False, budget: int = BUDGET) -> None:
        self._rtol, self._solved = rtol, solved
        self._arithmetic = Arithmetic(budget)

    def same(self, answer: Node, reference: Node) -> bool:
        if type(answer) is Quantity and type(reference) is Quantity:
            return self._answers(answer, reference)
        self._arithmetic.spend(15)
        if answer == reference:
            return True
        if isinstance(answer, Stated) or isinstance(reference, Stated):
            return self._same_stated(answer, reference)
        if isinstance(answer, Qualified) or isinstance(reference, Qualified):
            return self._same_qualified(answer, reference)
        if isinstance(answer, Option) or isinstance(reference, Option):
            return self._same_option(answer, reference)
        answer, reference = self._concluded(answer), self._concluded(reference)
        if isinstance(answer, Named) and (ending := self._ending(answer.value)):
            answer = Named(answer.name, answer.parameters, ending, None)
        if type(answer) is type(reference) and self._same_of_a_kind(answer, reference):
            return True
        if regions.says_region(answer) or regions.says_region(reference):
            return self._same_region(answer, reference)
        if type(answer) is type(reference):
            return False
        if isinstance(answer, Relation) and (value := quantity(reference)):
            stated = self._given(answer, in_answer=True)
            return stated is not None and self._answers(stated, value)
        if isinstance(reference, Relation) and (value := quantity(answer)):
            stated = self._given(reference, in_answer=False)
            return stated is not None and self._answers(value, stated)
        return self._same_across_kinds(answer, reference)

    def _answers(self, a: Quantity, b: Quantity) -> bool:
        # An angle in radians is no numeral, though it is finished.
        like = PI if b.mark == "°" and PI in parts(a.expression) else b.expression
        return self._same_quantity(a, b, self._rtol) and self._is_done([a.expression], [like])

    def _is_done(self, ours: list[Expression], theirs: list[Expression]) -> bool:
        return not self._solved or working.is_worked_out(ours, theirs, self._arithmetic.spend)

    def _same_quantity(self, a: Quantity, b: Quantity, rtol: Fraction | int) -> bool:
        self._arithmetic.spend(3)
        if a.mark and b.mark:
            return a.mark == b.mark and self._same_value(a.expression, b.expression, rtol)
        if self._same_value(a.expression, b.expression, rtol):
            return True
        mark, unmarked = a.mark or b.mark, (b if a.mark else a).expression
        # A rational is never an angle in radians, except by rounding.
        if mark == "%" or (mark == "°" and (rtol or type(unmarked) not in EXACT)):
            return self._same_value(kinds.as_number(a), kinds.as_number(b), rtol)
        return False

    def _same_value(self, a: Expression, b: Expression, rtol: Fraction | int) -> bool:
        if a == b:
            return True
        if (not rtol and type(a) in EXACT and type(b) in EXACT) or a in _INFINITIES:
            return False
        if type(a) is tuple and type(b) is tuple and a[0] == b[0] in ("+", "*"):
            self._arithmetic.spend(3 * len(a))
            if Counter(a) == Counter(b):
                return True
        return b not in _INFINITIES and sampling.same_value(self._arithmetic, a, b, rtol)

    def _concluded(self, node: Node) -> Node:
        """The value of a true chain such as 6/2 = 3 or √2 ≈ 1.41, of {6}, or of "1/2 or 0.5"."""
        if isinstance(node, Named) and isinstance(node.value, Relation):
            return Named(node.name, node.parameters, self._concluded(node.value), None)
        if isinstance(node, Unordered) and len(node.entries) == 1:
            value = quantity(node.entries[0])
            # {x} may be the fractional part of x.
            is_set = isinstance(node.entries[0], Unordered) or (
                value and variables(value.expression)
            )
            return node if is_set else node.entries[0]
        if isinstance(node, Unordered) and node.joint == "or" and len(node.entries) == 2:
            first, second = node.entries
            if isinstance(first, Quantity) and isinstance(second, Quantity):
                is_one = self._same_quantity(first, second, 0)
                return self._most_finished([first, second]) if is_one else node
        if not isinstance(node, Relation) or not {"=", "≈"}.issuperset(node.signs):
            return node
        exact = len(list(itertools.takewhile("=".__eq__, node.signs)))
        for index, (left, right) in enumerate(itertools.pairwise(node.sides)):
            if not self._same_quantity(left, right, 0 if index < exact else _APPROXIMATELY):
                return node
        marks = [side.mark for side in node.sides if side.mark]
        value = self._most_finished(node.sides[exact::-1])
        return (
            value
            if value.mark or not marks or "%" in marks or "°" in marks
            else Quantity(value.expression, marks[-1])
        )

    def _most_finished(self, forms: Sequence[Quantity]) -> Quantity:
        """Of one value's forms, the first with the least work left in it."""
        if len(forms) == 1:
            return forms[0]
        return min(
            forms, key=lambda one: len(working.work_left([one.expression], self._arithmetic.spend))
        )

    def _ending(self, node: Node) -> Quantity | None:
        """The constant that a formula comes to: the 6 of ab/2 = 12/2 = 6."""
        if not isinstance(node, Relation) or not {"=", "≈"}.issuperset(node.signs):
            return None
        start = len(list(itertools.takewhile(lambda x: variables(x.expression), node.sides)))
        if not 0 < start < len(node.sides):
            return None
        value = self._concluded(Relation(node.sides[start:], node.signs[start:]))
        return value if isinstance(value, Quantity) else None

    def _given(self, equation: Relation, *, in_answer: bool) -> Quantity | None:
        """The 6 of m + n = 6, of tan x = 6 or of 6 = x. But 2x = 6 is a step on the way to one."""
        left, right = equation.sides[0], equation.sides[-1]
        names = variables(left.expression)
        if equation.signs == ("=",) and type(right.expression) is str and not names:
            return left if in_answer else None
        is_formula = equation.signs == ("=",) and names.isdisjoint(variables(right.expression))
        value = right if is_formula else self._ending(equation)
        is_named = kinds.names_a_quantity(left.expression, in_answer=in_answer)
        return value if is_named and value and value.expression != 0 else None

    def _same_stated(self, a: Node, b: Node) -> bool:
        """In a reference, what is said to be 0 is an equation, as for a curve."""
        if isinstance(a, Stated) and isinstance(b, Stated):
            return a.subject == b.subject and self.same(a.value, b.value)
        if isinstance(b, Stated):
            return b.value != Quantity(0) and self.same(a, b.value)
        return isinstance(a, Stated) and self.same(a.value, b)

    def _same_qualified(self, a: Node, b: Node) -> bool:
        """Like a mark, a domain on one side only is dropped; but it changes an inequality."""
        domains = {node.domain for node in (a, b) if isinstance(node, Qualified)}
        first, second = (node.value if isinstance(node, Qualified) else node for node in (a, b))
        if (
            type(a) is not type(b)
            and domains != {"real"}
            and kinds.bounds_a_variable(first, second)
        ):
            return False
        return len(domains) == 1 and self.same(first, second)

    def _same_option(self, a: Node, b: Node) -> bool:
        """By the letter if the other is a letter, and else by what the letter stands for."""
        if isinstance(a, Option) and isinstance(b, Option):
            return a.letter == b.letter and self.same(a.value, b.value)
        if isinstance(b, Option):
            return self.same(a, b.letter if kinds.is_letter(a) else b.value)
        return isinstance(a, Option) and self.same(a.letter if kinds.is_letter(b) else a.value, b)

    def _same_of_a_kind(self, a: Node, b: Node) -> bool:
        if isinstance(a, Quantity) and isinstance(b, Quantity):
            return self._answers(a, b)
        if isinstance(a, Words) and isinstance(b, Words):
            if a.letters.upper() in CHOICES and (a.is_choice or b.is_choice):
                return a.letters.lower() == b.letters.lower()
            return kinds.word(a.letters) == kinds.word(b.letters)
        if isinstance(a, Ordered) and isinstance(b, Ordered):
            return kinds.brackets_agree(a, b) and self._by_usual_place(a, b)
        if isinstance(a, Unordered) and isinstance(b, Unordered):
            return self._same_list(a, b)
        if isinstance(a, Named) and isinstance(b, Named):
            return self._same_named(a, b)
        if isinstance(a, Relation) and isinstance(b, Relation):
            # 2x + 1 > 5 is the question to which x > 2 is the answer.
            return kinds.is_solved(a) == kinds.is_solved(b) and self._same_relation(a, b)
        return isinstance(a, Ratio) and isinstance(b, Ratio) and self._same_ratio(a, b)

    def _same_across_kinds(self, a: Node, b: Node) -> bool:
        if (other := kinds.written_like(a, like=b)) is not None:
            return self.same(other, b)
        other = kinds.written_like(b, like=a)
        return other is not None and self.same(a, other)

    def _by_place(self, a: Sequence[Node], b: Sequence[Node]) -> bool:
        return len(a) == len(b) and all(map(self.same, a, b))

    def _by_usual_place(self, a: Ordered | Unordered, b: Ordered | Unordered) -> bool:
        return kinds.is_out_of_order(a) == kinds.is_out_of_order(b) and self._by_place(
            a.entries, b.entries
        )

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
        # Between roots, "or" and "and" mean the same. Between conditions or choices they do not.
        if (a.joint == "or") != (b.joint == "or") and (
            regions.says_region(a)
            or kinds.is_system(a)
            or kinds.is_system(b)
            or all(map(kinds.is_choice, a.entries))
        ):
            return False
        # x = 1, y = 2 is not the bare list 2, 1.
        if any(kinds.is_system(one) and not kinds.has_names(two) for one, two in ((a, b), (b, a))):
            return "set" not in (a.joint, b.joint) and self._by_usual_place(a, b)
        names = [{one.name for one in node.entries if isinstance(one, Named)} for node in (a, b)]
        if sorted(map(len, names)) == [1, len(a.entries)]:
            return self._in_any_order(kinds.as_roots(a), kinds.as_roots(b))
        return self._in_any_order(a.entries, b.entries)

    def _same_named(self, a: Named, b: Named) -> bool:
        if {(a.name, a.parameters), (b.name, b.parameters)} == {("y", ()), ("f", ("x",))}:
            return not (kinds.is_implicit(a) or kinds.is_implicit(b)) and self.same(
                a.value, b.value
            )
        if not kinds.same_name(a.name, b.name):
            return bool(a.equation and b.equation and self._same_relation(a.equation, b.equation))
        if a.parameters == b.parameters:
            return self.same(a.value, b.value)
        # f(x) = x is f(t) = t.
        names = a.parameters + b.parameters
        if not (a.parameters and b.parameters):
            return all(name.isalpha() for name in names) and self.same(a.value, b.value)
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
        if self._solved and kinds.gives_its_variable(b) and not kinds.gives_its_variable(a):
            return False
        return all(
            sampling.proportional(self._arithmetic, first, second, positive=sign in "<≤")
            for sign, first, second in zip(a.signs, _differences(a), _differences(b), strict=True)
        ) and self._is_done(_values(a.sides), _values(b.sides))

    def _same_ratio(self, a: Ratio, b: Ratio) -> bool:
        if self._by_place(a.parts, b.parts):
            return True
        if (a.is_clock and b.is_clock) or any(part.mark for part in a.parts + b.parts):
            return False
        return self._by_place(kinds.over_last(a), kinds.over_last(b))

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
        return regions.same_numbers(self._arithmetic, first, second) and self._is_done(
            _values(first.ends), _values(second.ends)
        )


def _values(sides: Sequence[Quantity]) -> list[Expression]:
    return [side.expression for side in sides if side.expression not in _INFINITIES]


def _differences(relation: Relation) -> list[Expression]:
    pairs = itertools.pairwise(side.expression for side in relation.sides)
    return [("+", left, negated(right)) for left, right in pairs]
