"""Compares plain numbers exactly: the rule of `match="exact"`."""

import re
from decimal import Decimal

from rlhf_kernels._grading.parse.tree import MAX_DIGITS

_SPELLINGS = {
    "\N{MINUS SIGN}": "-",
    r"\dfrac": r"\frac",
    r"\tfrac": r"\frac",
    "{,}": ",",
    r",\!": ",",
    **dict.fromkeys([r"\,", r"\;", r"\:", r"\!", "\\ ", r"\$", r"\displaystyle"], " "),
    r"\(": "$",
    r"\)": "$",
    r"\[": "$",
    r"\]": "$",
}
# A thin space between digits separates thousands.
_SPELLING = re.compile("|".join([r"(\\,(?<=\d..)(?=\d))", *map(re.escape, _SPELLINGS)]))
# No repetition below can split a text in two ways, so a match fails as fast as it succeeds.
_VARIABLE = re.compile(r"\\?[A-Za-z]+(?:_\w|_\{\w+\})?")
_DECIMAL = re.compile(
    r"(?P<sign>[+-]?) ?(?P<whole>[1-9]\d{0,2}(?:,\d{3})+|\d*)"
    r"(?:\.(?P<decimals>\d+))?(?:[eE](?P<exponent>[+-]?\d{1,3}))?",
    re.ASCII,
)
_PLAIN = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_LOOKS_BARE = re.compile(r"[-0-9.,{}]{1,100}|-?(?:\\[dt]?frac[-0-9,{}]{1,100}|[-0-9,/]{1,100})")
_FRAC = re.compile(r"([+-]?) ?\\frac ?(\{[^{}]*\}|\d) ?(\{[^{}]*\}|\d)")


# A numerator and a non-zero denominator, unreduced: Fraction would take most of the grader's time.
_Ratio = tuple[int, int]


def same_number(first: str, second: str) -> bool | None:
    """Whether they are one rational, not given to different variables; None if not numbers."""
    if len(first) > MAX_DIGITS or len(second) > MAX_DIGITS:
        return None
    if _PLAIN.fullmatch(first) and _PLAIN.fullmatch(second):
        return Decimal(first) == Decimal(second)
    first_variable, a = _read_assignment(first)
    second_variable, b = _read_assignment(second)
    if first_variable and second_variable and first_variable != second_variable:
        return False
    return None if a is None or b is None else a[0] * b[1] == b[0] * a[1]


def same_bare_number(first: str, second: str) -> bool | None:
    """`same_number`, but quick to give up on text that is more than a decimal or a fraction."""
    is_bare = _LOOKS_BARE.fullmatch(first) and _LOOKS_BARE.fullmatch(second)
    return same_number(first, second) if is_bare else None


def _read_assignment(text: str) -> tuple[str, _Ratio | None]:
    """Read "x = 6" or "6": the variable, if any, and the value, if it is a number."""
    if _PLAIN.fullmatch(text):
        return "", _read_decimal(text)
    text = _SPELLING.sub(lambda match: "," if match[1] else _SPELLINGS[match[0]], text)
    text = " ".join(text.split())
    variable, equals, numeral = text.rpartition("=")
    variable = variable.strip("$ ")
    if equals and not _VARIABLE.fullmatch(variable):
        return "", None
    return variable, _read_number(numeral.strip("$ ").removesuffix(".").strip("$ "))


def _read_number(text: str) -> _Ratio | None:
    sign = ""
    if frac := _FRAC.fullmatch(text):
        sign, above, below = frac[1], frac[2].strip("{}"), frac[3].strip("{}")
    elif "/" in text:
        above, _, below = text.partition("/")
    else:
        return _read_decimal(text)
    top, bottom = _read_decimal(above.strip()), _read_decimal(below.strip())
    if top is None or bottom is None or bottom[0] == 0:
        return None
    return (-1 if sign == "-" else 1) * top[0] * bottom[1], top[1] * bottom[0]


def _read_decimal(text: str) -> _Ratio | None:
    match = _DECIMAL.fullmatch(text)
    if not match:
        return None
    sign, whole, decimals, exponent = match.groups("")
    if not whole and not decimals:
        return None
    digits = int(sign + whole.replace(",", "") + decimals)
    power = int(exponent or 0) - len(decimals)
    return (digits * 10**power, 1) if power >= 0 else (digits, 10**-power)
