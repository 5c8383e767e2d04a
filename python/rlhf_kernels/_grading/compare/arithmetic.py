"""Evaluates expressions: rationals exactly, and the rest with mpmath, within a budget of work.

The precision follows the numbers. Each very large, very small or very long one adds its bits to a
`weight`, and a question is asked again at a higher precision until that has room for four times the
weight. Half of those bits may be lost to cancellation, and the rest tell √(10^40 + 1) from 10^20.
"""

from __future__ import annotations

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, TypeAlias, TypeVar

import mpmath

from rlhf_kernels._grading.parse.tree import EXACT, Expression, Unreadable, variables

# An int or a Fraction, which are exact, or mpmath's real or complex number.
Value: TypeAlias = Any
Point: TypeAlias = Mapping[str, Value]
Result = TypeVar("Result")

# A unit of work is about a microsecond on a slow core.
BUDGET = 20_000
# For a question on the side, of which one response may raise several.
BRIEF = 1_500
# Bits of precision, and the work of a function such as ln, with nothing yet in mpmath's caches.
_PRECISIONS = {256: 150, 768: 700, 2048: 3000, 4096: 7000}
_SPARE_BITS = 160
_ORDINARY_BITS = 12

# mpmath's contexts hold their precision, so each thread needs its own.
_threads = threading.local()


class Undefined(Unreadable):
    """There is no value here, as for 1/0, or it is too large to be worked out."""


class _Imprecise(Exception):
    pass


class Arithmetic:
    """The work of one comparison. Past its budget, every method raises `Unreadable`."""

    def __init__(self, budget: int = BUDGET) -> None:
        self._budget = self._work_left = budget
        self._precision = min(_PRECISIONS)
        self._weight = 0
        self._ordinary_bits = _ORDINARY_BITS
        self._context: Any = None
        # Whether a function of the variables was taken outside its real domain.
        self.left_reals = False
        # The signs that the inside of each absolute value has had.
        self.signs: defaultdict[Expression, set[bool]] = defaultdict(set)

    def spend(self, work: int) -> None:
        self._work_left -= work
        if self._work_left < 0:
            raise Unreadable

    def decide(self, question: Callable[[], Result], *, roughly: bool = False) -> Result:
        """The answer to `question`, whose values must not outlive it.

        `roughly` lets large values pass without more precision, for a question about signs.
        """
        self._weight, self._ordinary_bits = 0, 6 * _ORDINARY_BITS if roughly else _ORDINARY_BITS
        for precision in _PRECISIONS:
            if 4 * self._weight + _SPARE_BITS <= precision:
                if precision != self._precision:
                    self._precision, self._context = precision, None
                self._weight = 0
                try:
                    return question()
                except _Imprecise:
                    continue
                except ZeroDivisionError:
                    break
        raise Undefined

    def equal(self, a: Value, b: Value, rtol: Fraction | int = 0) -> bool:
        if not rtol and type(a) in EXACT and type(b) in EXACT:
            return bool(a == b)
        difference = self.subtract(a, b)
        if not rtol or not difference:
            return not difference
        return self.sign(self.subtract(self.multiply(rtol, abs(b)), abs(difference))) >= 0

    def sign(self, value: Value) -> int:
        if value.imag:
            raise Undefined
        return int(value > 0) - int(value < 0)

    def subtract(self, a: Value, b: Value) -> Value:
        return self.add(a, -b)

    def add(self, a: Value, b: Value) -> Value:
        if self._are_exact(a, b):
            return a + b
        a, b = self._inexact(a), self._inexact(b)
        return self._settled(a + b, self._mp.mag(a)) if a else b

    def multiply(self, a: Value, b: Value) -> Value:
        if self._are_exact(a, b):
            return a * b
        return self._settled(self._inexact(a) * self._inexact(b))

    def rounded(self, point: Point) -> Point:
        """The point with inexact values, whose powers do not grow in length."""
        self.spend(10 * len(point))
        return {name: self._mp.convert(value) for name, value in point.items()}

    def value(self, expression: Expression, point: Point) -> Value:
        if type(expression) is not tuple:
            return point[expression] if type(expression) is str else expression
        self.spend(4)
        operator = expression[0]
        operands = [self.value(operand, point) for operand in expression[1:]]
        if operator in ("+", "*"):
            combine = self.add if operator == "+" else self.multiply
            result = operands[0]
            for operand in operands[1:]:
                result = combine(result, operand)
            return result
        if operator == "-":
            return -operands[0]
        if operator == "1/":
            return self._reciprocal(operands[0])
        if operator in ("floor", "ceil"):
            sign = 1 if operator == "floor" else -1
            return sign * self._floor(sign * operands[0], self._varies(expression, point))
        if operator == "abs" and not operands[0].imag and self._varies(expression, point):
            self.signs[expression].add(operands[0].real < 0)
        result = self._apply(operator, operands)
        if type(result) not in EXACT and result.imag and operands and not operands[0].imag:
            self.left_reals |= self._varies(expression[1], point)
        return result

    def _varies(self, expression: Expression, point: Point) -> bool:
        self.spend(20)
        return bool(point and variables(expression))

    def _apply(self, operator: str, operands: list[Value]) -> Value:
        call: tuple[Any, ...] = (operator, *operands)
        match call:
            case "^", base, exponent:
                return self._power(base, exponent)
            case ("pi" | "e",):
                return +getattr(self._mp, operator)
            case ("i",):
                return self._mp.j
            case "abs", x:
                self.spend(20)
                return abs(x)
            case "!", n:
                return math.factorial(self._count(n))
            case "binomial", n, k:
                return self._binomial(self._whole(n), self._whole(k))
            case "min" | "max", best, *others:
                for other in others:
                    is_less = self.sign(self.subtract(other, best)) < 0
                    best = other if is_less == (operator == "min") else best
                return best
            case "apply", f, x:
                # An unknown function stands for one that obeys no identity; f picks which.
                cubic = self.multiply(x, self.add(self.multiply(x, self.add(x, f)), 3))
                return self.multiply(f, self._reciprocal(self.add(cubic, Fraction(97, 89))))
            case "sinh" | "cosh" | "tanh", x:
                # The size of exp(2x) says how close these come to their asymptotes.
                self._power(self._apply("e", []), self.multiply(2, x))
                return self._function(operator, x)
            case _, x:
                return self._function(operator.replace("arc", "a"), x)  # mpmath's asin
        raise Undefined  # infinity

    def _function(self, name: str, x: Value) -> Value:
        x = self._inexact(x)
        if abs(x.imag) > self._precision or (name == "acot" and x.real < 0):
            raise Undefined  # too large; or a value on which textbooks differ
        self.spend(_PRECISIONS[self._precision] * (3 if x.imag or name[0] == "a" else 1))
        return self._settled(getattr(self._mp, name)(x), 0)

    def _power(self, base: Value, exponent: Value) -> Value:
        if not base:
            if self.sign(exponent) <= 0:
                raise Undefined
            return 0
        is_rational = type(exponent) in EXACT
        if is_rational and exponent.denominator == 1 and type(base) in EXACT:
            power = int(exponent)
            if abs(base) == 1:
                return base if power % 2 else 1
            self._spend_on_bits(abs(power) * _bits(base))
            return base**power if power >= 0 else Fraction(base) ** power

        mp, base = self._mp, self._inexact(base)
        sign = 1
        if is_rational and exponent.denominator in range(3, 100, 2) and not base.imag and base < 0:
            sign, base = -1 if exponent.numerator % 2 else 1, -base  # the cube root of -8 is -2
        if is_rational and exponent.denominator <= 2 and abs(exponent.numerator) <= 64:
            self.spend(self._precision // (2 if base.imag else 8))
            root = base if exponent.denominator == 1 else mp.sqrt(base)
            result = root if exponent.numerator == 1 else root**exponent.numerator
        else:
            logarithm = self.multiply(exponent, 1 if base == mp.e else self._function("ln", base))
            if abs(logarithm.real) > max(_PRECISIONS):
                raise Undefined
            self.spend(_PRECISIONS[self._precision])
            result = mp.exp(logarithm)
        return self._settled(sign * result)

    def _reciprocal(self, x: Value) -> Value:
        self.spend(10)
        return 1 / Fraction(x) if type(x) in EXACT else self._settled(1 / x)

    def _floor(self, x: Value, varies: bool) -> Value:
        if x.imag:
            raise Undefined
        self._are_exact(x, x)
        nearest = round(x) if type(x) in EXACT else int(self._mp.nint(x))
        rest = self.subtract(x, nearest)
        if rest < 0:
            nearest, rest = nearest - 1, self.add(rest, 1)
        # Samples cannot tell floor(n/100) from floor(n/101). So the steps are given a slope, which
        # keeps only the identities that follow from floor(x + 1) = floor(x) + 1.
        return self.add(nearest, self.multiply(rest, rest)) if varies else nearest

    def _whole(self, x: Value) -> int:
        whole = self._floor(x, varies=False)
        if whole < 0 or not self.equal(x, whole):
            raise Undefined
        return int(whole)

    def _count(self, x: Value) -> int:
        n = self._whole(x)
        self._spend_on_bits(n * n.bit_length())
        return n

    def _binomial(self, n: int, k: int) -> int:
        if k > n:
            raise Undefined  # 0 here would make binomial(n, 50) equal binomial(n, 51) at small n
        self._spend_on_bits(2 * min(k, n - k) * n.bit_length())
        return math.comb(n, k)

    def _spend_on_bits(self, bits: int) -> None:
        """Before a long integer is made."""
        work = bits * bits // 3_000_000
        if work > self._budget // 2:
            raise Undefined
        self.spend(work)

    def _are_exact(self, a: Value, b: Value) -> bool:
        """Also pays for an operation on the two. Reducing a fraction takes quadratic time."""
        if type(a) is int and type(b) is int:
            self.spend(1 + a.bit_length() * b.bit_length() // 1_000_000)
        elif type(a) in EXACT and type(b) in EXACT:
            m, n = _bits(a), _bits(b)
            self.spend(5 + (m + n) // 500 + m * n // 50_000)
        else:
            self.spend(12 + self._precision // 64)
            return False
        return True

    @property
    def _mp(self) -> Any:
        if self._context is None:
            if not hasattr(_threads, "context"):
                _threads.context = mpmath.MPContext()
            self._context = _threads.context
            self._context.prec = self._precision
        return self._context

    def _inexact(self, x: Value) -> Value:
        if type(x) not in EXACT:
            return x
        self._weigh(_bits(x))
        return self._mp.convert(x)

    def _weigh(self, bits: int) -> None:
        if bits > self._ordinary_bits:
            self._weight += bits - self._ordinary_bits
            if 4 * self._weight + _SPARE_BITS > self._precision:
                raise _Imprecise

    def _settled(self, x: Value, scale: int | None = None) -> Value:
        """`x` without what is only rounding error beside 2^scale, or beside its other part."""
        mp, noise = self._mp, self._precision // 2 + 48
        if type(x) is mp.mpc:
            self.spend(40)
            size = mp.mag(x) if scale is None else max(scale, mp.mag(x))
            real, imaginary = self._settled(x.real, size), self._settled(x.imag, size)
            return mp.mpc(real, imaginary) if imaginary else real
        if not x:
            return 0
        size = mp.mag(x)
        if type(size) is not int:
            raise Undefined
        if scale is not None and size < scale - noise:
            return 0
        self._weigh(abs(size))
        return x


def _bits(x: int | Fraction) -> int:
    return max(x.numerator.bit_length(), x.denominator.bit_length())
