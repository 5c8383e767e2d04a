"""Whether an answer is worked out as far as its reference. It looks only at their form.

Each kind of work that is left has a name, and an answer may leave only the kinds that the reference
does. So 2√3 and √12 answer each other, as do a product and its expansion.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from fractions import Fraction
from typing import Any

from rlhf_kernels._grading.parse.tokens import TRIGONOMETRY
from rlhf_kernels._grading.parse.tree import (
    COUNTING,
    EXACT,
    IMAGINARY_UNIT,
    Expression,
    factors,
    is_number,
    is_rational,
    operator,
    parts,
    variables,
)

_FUNCTIONS = {
    **dict.fromkeys([*TRIGONOMETRY, *(f"arc{name}" for name in TRIGONOMETRY)], "angle"),
    **dict.fromkeys(["abs", "floor", "ceil", "min", "max"], "rounding"),
    **dict.fromkeys(COUNTING, "power"),
    "ln": "logarithm",
}
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31)

_Factors = list[tuple[Any, int]]
# Takes some units of work, and raises past the comparison's budget.
_Spend = Callable[[int], None]


def is_worked_out(ours: list[Expression], theirs: list[Expression], spend: _Spend) -> bool:
    """Of expressions that have the same values, or are the sides of the same relation."""
    if ours == theirs or all(map(is_number, ours)):
        return True
    if all(is_number(one) and operator(one) != "^" for one in theirs):
        return False
    if left := work_left(ours, spend):
        left -= {_FUNCTIONS.get(operator(part)) for one in theirs for part in parts(one)}
    if left and not left <= work_left(theirs, spend):
        return False
    # (x + 1)^2 - x^2 and (x^2 - 1)/(x - 1) have terms or factors that cancel.
    degree = max(_degree(one, divides=False) for one in theirs)
    return not degree < max(_degree(one, divides=True) for one in ours) < math.inf


def work_left(expressions: list[Expression], spend: _Spend) -> set[str | None]:
    kinds: set[str | None] = set()
    stack = [one for one in expressions if not is_number(one) or operator(one) == "^"]
    while stack:
        if not isinstance(part := stack.pop(), tuple) or len(part) == 1:
            continue
        size = list(parts(part))
        spend(len(size))
        is_constant = not any(type(one) is str for one in size)
        if part[0] == "+":
            terms = list(_terms(part, [], spend))
            kinds.add("sum" if len(set(terms)) < len(terms) or 0 in part else None)
        elif part[0] == "*":
            kinds.add("product" if _multiplies(part, is_constant) else None)
        elif part[0] == "^":
            kinds.add(_power_left(part[1], part[2], is_constant))
        elif is_constant:
            kinds.add(_FUNCTIONS.get(part[0]))
        # A power of ten beside other factors is scientific notation.
        stack += [one for one in part[1:] if part[0] != "*" or not is_number(one)]
    return kinds - {None}


def _power_left(base: Expression, exponent: Expression, is_constant: bool) -> str | None:
    if exponent in (0, 1) or base in (0, 1):
        return "power"
    if not is_constant:
        inner = _raised(base)[1]
        return "power" if type(exponent) is type(inner) is int and inner != 1 else None
    if IMAGINARY_UNIT in parts(exponent):
        return "angle"
    if type(exponent) is int:
        # π^2 and e^2 are finished, and (1 + √2)^2 is not.
        is_algebraic = not any(
            part in (("pi",), ("e",)) or operator(part) in _FUNCTIONS for part in parts(base)
        )
        return "power" if is_algebraic else None
    is_root = type(base) in EXACT and type(exponent) is Fraction
    return "power" if is_root and not _like([(("^", base, exponent), 1)]) else None


def _terms(total: tuple[Any, ...], outer: _Factors, spend: _Spend) -> Iterator[Hashable]:
    """What each term is a multiple of, once the factors of a single bracket are taken into it."""
    for term in total[1:]:
        own = list(factors(term))
        spend(3 * len(own + outer))
        brackets = [one for one in own if operator(one[0]) == "+" and one[1] == 1]
        if len(brackets) == 1 and not is_rational(brackets[0][0]):
            own.remove(brackets[0])
            yield from _terms(brackets[0][0], outer + own, spend)
        else:
            yield _like(outer + own)


def _like(product: _Factors) -> frozenset[tuple[Any, Any]]:
    """The same for two products whose ratio is plainly rational, as 2xy and yx, or √50 and √18."""
    powers: defaultdict[Any, Any] = defaultdict(int)
    for factor, side in product:
        if not is_rational(factor):
            base, exponent = _raised(factor)
            if type(base) in EXACT:
                for prime, count in _factorised(Fraction(base)):
                    powers[prime] = (powers[prime] + side * count * exponent) % 1
            else:
                powers[base] += side * exponent
    return frozenset(
        (base, power)
        for base, power in powers.items()
        if power and not (type(base) is int and _is_a_power(base, power.denominator))
    )


def _raised(factor: Expression) -> tuple[Any, Any]:
    """Its base and its rational exponent."""
    match factor:
        case ("^", base, int() | Fraction() as exponent):
            return base, exponent
    return factor, 1


def _factorised(number: Fraction) -> Iterator[tuple[int, int]]:
    """Its small primes, with their powers. What is left counts as one prime."""
    for whole, side in ((abs(number.numerator), 1), (number.denominator, -1)):
        for prime in _PRIMES if 0 < whole.bit_length() < 100 else ():
            while whole % prime == 0:
                whole //= prime
                yield prime, side
        yield whole, side


def _is_a_power(whole: int, index: int) -> bool:
    return whole < 2 or (
        whole.bit_length() < 100 and index < 100 and round(whole ** (1 / index)) ** index == whole
    )


def _multiplies(product: tuple[Any, ...], is_constant: bool) -> bool:
    """Whether two of its factors can be made one."""
    every = [(one, side) for one, side in factors(product) if one not in (1, -1)]
    raised = [(*_raised(one), side) for one, side in every]
    bases = [base for base, power, _ in raised if type(power) is int]
    if 0 in bases:
        return True
    if not is_constant:
        # 1/(4πε) times q/(4a) keeps its numerals apart on purpose.
        undivided = [one for one in product[1:] if all(side > 0 for _, side in factors(one))]
        numerals = [one for one, _ in factors(("*", *undivided)) if type(one) in EXACT]
        letters = [base for base in bases if type(base) is str]
        return len({*letters}) < len(letters) or sum(abs(one) != 1 for one in numerals) > 1
    # Numerals, or roots of one index, on one side of the bar.
    places = Counter(
        (side, power.denominator)
        for base, power, side in raised
        if type(base) in EXACT and (power == 1 or type(power) is Fraction)
    )
    # Two roots with a prime in common, or two brackets. (√3 + 1)/(√3 - 1) is as finished as 1/√2.
    shared = Counter(
        (surd, side if operator(one) == "+" else 0) for one, side in every for surd in _surds(one)
    )
    imaginary = [side for one, side in every if IMAGINARY_UNIT in parts(one)]
    is_repeated = max([*places.values(), *shared.values()], default=0) > 1
    return is_repeated or len({*bases}) < len(bases) or imaginary not in ([], [1])


def _surds(factor: Expression) -> set[Hashable]:
    """The roots of primes that it, or each of its terms, is a multiple of."""
    terms = factor[1:] if isinstance(factor, tuple) and factor[0] == "+" else [factor]
    likes = (like for term in terms for like in _like(list(factors(term))))
    return {like for like in likes if type(like[0]) is int}


def _degree(expression: Expression, *, divides: bool) -> float:
    """As written; infinite if it is no polynomial. With `divides`, a sum below a bar counts too."""
    if not variables(expression):
        return 0
    match expression:
        case ("+" | "-", *terms):
            return max(_degree(term, divides=divides) for term in terms)
        case ("*", *operands):
            return sum(_degree(operand, divides=divides) for operand in operands)
        case ("1/", divisor) if divides and operator(divisor) == "+":
            return _degree(divisor, divides=divides)
        case ("^", base, int(power)) if power > 0 and power.bit_length() < 100:
            return power * _degree(base, divides=divides)
    return 1 if type(expression) is str else math.inf
