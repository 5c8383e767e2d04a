"""The grammar of one value: sums, products, powers and functions, and the mark after them."""

from __future__ import annotations

import itertools
from fractions import Fraction

from rlhf_kernels._grading.parse import marks
from rlhf_kernels._grading.parse.cursor import STOPS, Cursor
from rlhf_kernels._grading.parse.rewriting import GREEK
from rlhf_kernels._grading.parse.tokens import FUNCTIONS, TEXT, TRIGONOMETRY
from rlhf_kernels._grading.parse.tree import (
    IMAGINARY_UNIT,
    INFINITY,
    MAX_DIGITS,
    PI,
    E,
    Expression,
    Quantity,
    Unreadable,
    is_number,
    negated,
    operator,
    quotient,
    radians,
    variables,
)

LETTERS = frozenset(["\\" + name for name in [*GREEK, *map(str.title, GREEK), "ell", "hbar"]]) - {
    r"\pi"
}
DECORATIONS = frozenset(
    r"\overline \vec \hat \widehat \tilde \dot \angle \triangle \mathbb \mathcal".split()
)
CONSTANTS: dict[str, Expression] = {r"\pi": PI, "e": E, "i": IMAGINARY_UNIT, r"\infty": INFINITY}
MAX_PRODUCT_LETTERS = 4

_DIGITS = frozenset("0123456789")
_SIGNS = frozenset("+-±∓")
_POSTFIXES = frozenset("^!°")
_FUNCTIONS = frozenset("\\" + name for name in (*FUNCTIONS, "min", "max"))
_FENCES = {"|": ("|", "abs"), r"\lfloor": (r"\rfloor", "floor"), r"\lceil": (r"\rceil", "ceil")}
_AFTER_TERM = (
    STOPS | _SIGNS | {"%", "¢", "€", "£", r"\rfloor", r"\rceil", r"\over", r"\choose", r"\begin"}
)
_ORDINALS = frozenset(TEXT * n + ending for ending in marks.ORDINALS for n in (0, 1))
_BASES = {str(base): str(base) for base in range(2, 37)}
_BASES |= zip("two three four five six seven eight nine ten".split(), _BASES.copy(), strict=False)


def is_numeral(token: str) -> bool:
    return token[-1:] in _DIGITS and token[0] != "\\"


def _scaled(value: Expression, factor: int) -> Expression:
    return ("*", value, factor) if isinstance(value, tuple | str) else value * factor


class ExpressionParser(Cursor):
    """With `literal`, letters outside \\text are variables even where they could be a unit."""

    def __init__(self, tokens: list[str], spaced: set[int], literal: bool) -> None:
        super().__init__(tokens, spaced)
        self.literal = literal
        self.is_ambiguous = False
        # The places of the ± and ∓ that were read, each as +.
        self.double_signs: list[int] = []
        self._mark = ""
        self._start = self._top = 0
        self._in_bars = self._in_angle = False

    def quantity(self) -> Quantity:
        tokens, start = self.tokens, self.at
        if tokens[start + 1] in STOPS and is_numeral(tokens[start]):
            return Quantity(self._numeral())
        self._mark, self._start, self._top = "", start, self.depth
        terms = self._terms()
        expression = terms[0] if len(terms) == 1 else ("+", *terms)
        mark = self._mark
        if tokens[self.at] not in STOPS and tokens[self.at] != r"\begin":
            found = self._mark_here(expression == 1)
            if not found:
                raise Unreadable
            self.at, factor, mark = found
            if len(terms) > 1 and (factor > 1 or mark == "%"):
                raise Unreadable  # 1 + 50% is not 51
            expression = expression if factor == 1 else _scaled(expression, factor)
        if mark.startswith("base") and isinstance(expression, tuple):
            raise Unreadable  # the digits were read in base ten
        return Quantity(expression, mark)

    def _mark_here(self, is_one: bool) -> tuple[int, int, str] | None:
        """Where the mark at the cursor ends, its factor and its name."""
        tokens, end, braces = self.tokens, self.at, 0
        while tokens[end] not in STOPS or (braces and tokens[end] in ("}", ")")):
            braces += (tokens[end] in ("{", "(")) - (tokens[end] in ("}", ")"))
            end += 1
            if end - self.at > marks.MAX_TOKENS:
                return None
        found = marks.read_mark(tokens[self.at : end], self._mark, is_one)
        return (end, *found) if found else None

    def _is_mark(self, factors: list[Expression]) -> bool:
        """Whether what is at the cursor is a mark, and not more factors."""
        token, following = self.tokens[self.at : self.at + 2]
        if token in ("(", "/", r"\mu") and following[:1] == TEXT:
            token = following
        if self.depth != self._top or not (token[0] == TEXT or token.isalpha() or token in LETTERS):
            return False
        is_plain = token[0] != TEXT and not (self._mark == "°" and token in "CF")
        if is_plain:
            *before, last = self.tokens[self._start : self.at]
            follows_numeral = (is_numeral(last) and before in ([], ["-"])) or (
                "^" in before and is_number(factors[0] if len(factors) == 1 else ("*", *factors))
            )
            if self.literal or not marks.is_plain_unit(
                token, self.at in self.spaced, follows_numeral
            ):
                return False
            if any(map(variables, factors)):
                return False
        # The N of 5\text{ N} is also the N of 5 N, which is a variable.
        is_letter = len(token) == 2 and not is_plain and following in STOPS
        if (is_letter and self.literal) or not self._mark_here(factors == [1]):
            return False
        self.is_ambiguous |= is_plain or is_letter
        return True

    def _set_mark(self, mark: str) -> None:
        if self._mark not in ("", mark):
            raise Unreadable
        self._mark = mark

    def _sum(self) -> Expression:
        self.descend()
        terms = self._terms()
        self.depth -= 1
        return terms[0] if len(terms) == 1 else ("+", *terms)

    def _terms(self) -> list[Expression]:
        terms = [self._term(self._sign())]
        while self.tokens[self.at] in _SIGNS:
            terms.append(self._term(self._sign() != self._sign()))
        return terms

    def _sign(self) -> bool:
        """Takes a sign if there is one, and says whether it is a minus."""
        token = self.tokens[self.at]
        if token not in _SIGNS:
            return False
        if token in "±∓":
            self.double_signs.append(self.at)
        self.at += 1
        return token == "-"

    def _term(self, is_negative: bool) -> Expression:
        tokens = self.tokens
        factors = [self._factor()]
        has_divided = False
        while (token := tokens[self.at]) not in _AFTER_TERM:
            if (token == "|" and self._in_bars) or self._is_mark(factors):
                break
            if token == "*":
                self.at += 1
                factors.append(self._signed_factor())
                has_divided = False
            elif token == "/":
                self.at += 1
                divisor = self._signed_factor()
                if type(factors[-1]) is int:
                    factors.append(quotient(factors.pop(), divisor))
                else:
                    factors.append(("1/", divisor))
                has_divided = True
            elif (has_divided and self.at not in self.spaced) or self._is_stray_number():
                raise Unreadable  # 1/2x is written for two things
            else:
                factors.append(self._factor())
        if is_negative:
            factors[0] = negated(factors[0])
        return factors[0] if len(factors) == 1 else ("*", *factors)

    def _is_stray_number(self) -> bool:
        """2 3, (1)(3) and 0.1(6) are no products, but n 2^n and 3! 4! are."""
        tokens, at = self.tokens, self.at
        if not is_numeral(tokens[at]):
            return self._is_numbering(at) or self._is_numbering(at - 3)
        follows_number = tokens[at - 1] == "°" or (
            is_numeral(tokens[at - 1]) and tokens[at - 2] != "^"
        )
        return follows_number or tokens[at + 1] not in ("^", "!")

    def _is_numbering(self, at: int) -> bool:
        """Whether (1) stands there, and is not the argument of a function."""
        before, opener, number, closer = (self.tokens[at + offset] for offset in range(-1, 3))
        is_argument = at < self.at and (before[-1:].isalpha() or before in ("^", "}", "]", "/"))
        return opener == "(" and closer == ")" and is_numeral(number) and not is_argument

    def _signed_factor(self) -> Expression:
        return negated(self._factor()) if self._sign() else self._factor()

    def _factor(self) -> Expression:
        tokens = self.tokens
        token = tokens[self.at]
        if is_numeral(token):
            value = self._number()
        elif token in marks.CURRENCIES:
            if tokens[self.at + 1] in marks.CURRENCIES or tokens[self.at + 2] in marks.CURRENCIES:
                raise Unreadable
            self._set_mark(marks.CURRENCIES[self.next()])
            return self._signed_factor()
        elif len(token) > 1 and token.isalpha():
            return self._letters(token)
        else:
            value = self._atom()
        return self._postfixes(value) if tokens[self.at] in _POSTFIXES else value

    def _letters(self, token: str) -> Expression:
        """abc^2 is a * b * c^2."""
        if len(token) > MAX_PRODUCT_LETTERS or token.lower() in marks.NOT_NOUNS:
            raise Unreadable
        at = self.at
        if token[-1] == "g" and self.tokens[at + 1] == "(" and self.tokens[at + 3] != ")":
            self.at += 1
            return ("*", *token)  # the g of mg(h + 1) is no function
        self.tokens[at] = token[-1]
        try:
            return ("*", *(CONSTANTS.get(letter, letter) for letter in token[:-1]), self._factor())
        finally:
            self.tokens[at] = token

    def _postfixes(self, value: Expression) -> Expression:
        tokens = self.tokens
        if self.take("!"):
            value = ("!", value)
        if self.take("°"):
            return self._degrees(value)
        if not self.take("^"):
            return value
        is_braced = tokens[self.at] == "{" and tokens[self.at + 2] == "}"
        script = tokens[self.at + is_braced]
        if script != "°" and not (script in _ORDINALS and type(value) is int):
            value = ("^", value, self._operand(is_exponent=True))
            return self._degrees(value) if self.take("°") else value
        self.at += 1 + 2 * is_braced
        if script == "°":
            return self._degrees(value)
        self._set_mark("th")
        return value

    def _degrees(self, value: Expression) -> Expression:
        if self._in_angle:
            return radians(value)
        self._set_mark("°")
        return value

    def _numeral(self) -> int | Fraction:
        token = self.next()
        if len(token) > MAX_DIGITS:
            raise Unreadable
        return int(token) if token.isdigit() else Fraction(token)

    def _number(self) -> Expression:
        """A numeral, with its base or with the fraction that makes it a mixed number."""
        tokens, whole = self.tokens, self._numeral()
        following = tokens[self.at]
        if following == "_":
            if not (base := _BASES.get(self._subscript().strip("( )"))):
                raise Unreadable
            self._set_mark("base " + base)
        elif type(whole) is int and following == r"\frac":
            at, self.at = self.at, self.at + 1
            if self._is_whole_number():
                top = self._argument()
                if self._is_whole_number():
                    return self._mixed(whole, top, self._argument())
            self.at = at
        elif type(whole) is int and is_numeral(following) and tokens[self.at + 1] == "/":
            top = self._numeral()
            self.at += 1
            if is_numeral(tokens[self.at]):
                return self._mixed(whole, top, self._numeral())
            raise Unreadable
        return whole

    def _is_whole_number(self) -> bool:
        first, second, third = self.tokens[self.at : self.at + 3]
        return first.isdigit() or (first == "{" and second.isdigit() and third == "}")

    def _mixed(self, whole: int, top: Expression, bottom: Expression) -> Expression:
        is_raised = self.tokens[self.at] in ("^", "!") and not self._at_degrees()
        if is_raised or not (type(top) is int and type(bottom) is int and top < bottom):
            raise Unreadable  # it may be a product
        return whole + Fraction(top, bottom)

    def _at_degrees(self) -> bool:
        return "".join(self.tokens[self.at : self.at + 3]).startswith(("°", "^°", "^{°"))

    def _argument(self) -> Expression:
        """An argument of \\frac: a group, or one character, as in \\frac12."""
        token = self.tokens[self.at]
        if len(token) > 1 and (token.isdigit() or token.isalpha()):
            # The rest is an argument too, or a factor. Later tokens move up by one.
            self.tokens[self.at : self.at + 1] = token[0], token[1:]
            self.spaced = {index + (index > self.at) for index in self.spaced}
        return self._numeral() if is_numeral(self.tokens[self.at]) else self._operand()

    def _operand(self, is_exponent: bool = False) -> Expression:
        """What ^ or \\sqrt applies to. A numeral is taken whole, as plain text means it: 2^10."""
        if self.take("{"):
            return self._group("}")
        is_negative = is_exponent and self.take("-")
        token = self.tokens[self.at]
        if token.isalpha() and len(token) > 1:
            value = self._argument()
        elif is_numeral(token):
            value = self._numeral()
        else:
            value = self._atom(is_bare=True)
        return negated(value) if is_negative else value

    def _group(self, closer: str) -> Expression:
        in_bars, self._in_bars = self._in_bars, closer == "|"
        value = self._sum()
        if closer == "}" and self.take(r"\over"):
            value = quotient(value, self._sum())
        elif closer == "}" and self.take(r"\choose"):
            value = ("binomial", value, self._sum())
        self.expect(closer)
        self._in_bars = in_bars
        return value

    def _atom(self, is_bare: bool = False) -> Expression:
        """An atom that `is_bare` stands without braces after ^ or a command."""
        token = self.next()
        if token == "(":
            return self._group(")")
        if token in ("{", "["):
            return self._unusual_group(token)
        if token in _FENCES:
            closer, operator = _FENCES[token]
            return (operator, self._group(closer))
        if (len(name := token.lstrip(TEXT)) == 1 and name.isalpha()) or token in LETTERS:
            return self._variable(name, is_bare)
        if token in CONSTANTS:
            return CONSTANTS[token]
        if token in DECORATIONS:
            return self._variable(f"{token} {self._name()}", is_bare)
        self.descend()
        value = self._command(token)
        self.depth -= 1
        return value

    def _unusual_group(self, opener: str) -> Expression:
        """{x + 1}y is typeset as x + 1y, and [x/2] may be a floor."""
        start = self.at
        bracket_end = self.bracket()[0] if self.tokens[start] == "(" else None
        value = self._group("}" if opener == "{" else "]")
        inside, is_sum = self.tokens[start : self.at], operator(value) == "+"
        if opener == "{":
            is_clear = not is_sum or bracket_end == self.at - 2
        else:
            is_clear = is_sum and "(" in inside
        if not is_clear:
            raise Unreadable
        return value

    def _command(self, token: str) -> Expression:
        if token == r"\frac":
            return quotient(self._argument(), self._argument())
        if token == r"\binom":
            return ("binomial", self._argument(), self._argument())
        if token == r"\sqrt":
            index = self._group("]") if self.take("[") else 2
            return ("^", self._operand(), quotient(1, index))
        if token in _FUNCTIONS:
            return self._function(token[1:])
        raise Unreadable

    def _variable(self, name: str, is_bare: bool) -> Expression:
        tokens = self.tokens
        if is_bare:
            return CONSTANTS.get(name, name)
        if tokens[self.at] == "_":
            name += "_" + self._subscript()
        while self.take("'"):
            name += "'"
        if name in CONSTANTS:
            return CONSTANTS[name]
        if tokens[self.at] == "(" and self._is_call(name):
            self.at += 1
            return ("apply", name + "()", self._group(")"))
        return name

    def _is_call(self, name: str) -> bool:
        """a(b + c) and R(1 + x) are products; f(b + c), a(2), P(-x) and F(n + 1) + F(n) are not."""
        tokens = self.tokens
        if name[0] in "fg" or tokens[self.at + 2] == ")":
            return True
        if name[0].islower():
            return False
        is_sum = not _SIGNS.isdisjoint(tokens[self.at + 2 : self.bracket()[0]])
        return not is_sum or list(itertools.pairwise(tokens)).count((name, "(")) > 1

    def _subscript(self) -> str:
        self.expect("_")
        token = self.tokens[self.at]
        return str(self._argument()) if token.isalpha() and len(token) > 1 else self._name()

    def _name(self) -> str:
        """A group or a token, as its text."""
        start = self.at
        if self.tokens[start] != "{":
            return self.next().lstrip(TEXT)
        self.at = self.bracket()[0] + 1
        return " ".join(self.tokens[start + 1 : self.at - 1]).replace(TEXT, "")

    def _function(self, name: str) -> Expression:
        if name in ("min", "max"):
            closer = r"\}" if self.take(r"\{") else ")"
            self.at += closer == ")" and self.tokens[self.at] == "("
            operands = [self._sum()]
            while self.take(","):
                operands.append(self._sum())
            self.expect(closer)
            return (name, *operands)
        base = self._base() if name == "log" and self.take("_") else 10
        power = self._operand(is_exponent=True) if self.take("^") else 1
        if power == -1:
            if name not in TRIGONOMETRY:
                raise Unreadable
            name, power = "arc" + name, 1
        in_angle, self._in_angle = self._in_angle, name in TRIGONOMETRY
        argument = self._function_argument()
        self._in_angle = in_angle
        value: Expression = (name, argument)
        if name in ("log", "lg"):
            value = quotient(("ln", argument), ("ln", base))
        elif name == "exp":
            value = ("^", E, argument)
        return value if power == 1 else ("^", value, power)

    def _base(self) -> Expression:
        """\\log_28 is LaTeX for the base 2, and log_10 100 is plain text for the base 10."""
        return self._argument() if self.tokens[self.at + 1] in _AFTER_TERM else self._operand()

    def _function_argument(self) -> Expression:
        """A bracket, or the factors up to the next function: \\sin 2x \\cos x."""
        tokens = self.tokens
        for opener, closer in ("()", "{}", "[]"):
            if self.take(opener):
                value = self._group(closer)
                return self._postfixes(value) if opener == "{" or self._at_degrees() else value
        factors = [self._factor()]
        while (token := tokens[self.at]) not in _AFTER_TERM and token not in _FUNCTIONS:
            if token == "/" or is_numeral(token) or (token == "(" and not variables(factors[-1])):
                raise Unreadable  # \ln 2/3 and \sin 2(x + 1) are each written for two things
            if token in ("*", "(", "|") or token[0] == TEXT:
                break
            factors.append(self._factor())
        return factors[0] if len(factors) == 1 else ("*", *factors)
