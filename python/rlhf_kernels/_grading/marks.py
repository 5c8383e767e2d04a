"""Reads the words after a number: a unit, or the things that it counts.

A mark on one side only is dropped, so nothing that changes or denies the number may pass for one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from rlhf_kernels._grading.spelling import TEXT

MAX_TOKENS = 12
CURRENCIES = {r"\$": "dollar", "€": "euro", "£": "pound", "¥": "yuan", "₹": "rupee"}

# Each unit's name, then its other spellings. Those of three letters or more may take a plural s.
_SPELLINGS = """
    meter metre m; centimeter centimetre cm; millimeter millimetre mm; decimeter dm;
    kilometer kilometre km; nanometer nm; inch inches in; foot feet ft; yard yd; mile mi;
    gram g gm; kilogram kg; milligram mg; pound lb lbs; ounce oz; ton tonne;
    liter litre L l; milliliter millilitre mL ml; gallon gal; quart; pint; cup; acre; hectare;
    second sec s; millisecond ms; minute min; hour hr hrs h; day; week; month; year yr yrs;
    ° degree deg; radian rad; celsius C; fahrenheit F; kelvin K; % percent; unit;
    dollar USD; cent ¢; euro; yuan; rupee; newton N; joule J; kilojoule kJ; watt W; kilowatt kW;
    volt V; ampere amp A; ohm \\Omega; hertz Hz; pascal Pa; kPa; atm; mole mol; calorie cal; kcal;
    eV; am AM; pm PM; th st nd rd
"""
_UNITS = {
    spelling + plural: names[0]
    for names in map(str.split, _SPELLINGS.split(";"))
    for spelling in names
    for plural in ("", "s" * (len(spelling) > 2))
}
_RATES = {"mph": "mile / hour", "kph": "km / hour", "kmph": "km / hour"}
# Outside \text, other single letters are variables; and so are these unless a space comes first.
_PLAIN_LETTERS = ("m", "g", "s", "h", "L")
_ALSO_PRODUCTS = ("mg", "ms", "mL", "ml", "gm", "hr", "am", "in", "mi", "yd", "dm", "nm", "lb")

_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6}
_SCALES |= {"billion": 10**9, "trillion": 10**12}
_POWERS_BEFORE = {"square": 2, "sq": 2, "cubic": 3, "cu": 3}
_POWERS_AFTER = {"squared": 2, "cubed": 3}
_PER = ("/", "per", "a", "an", "every", "each")
_TRAILERS = frozenset("old left remaining long wide tall high deep away total altogether".split())
_PLURALS = frozenset("people children men women fish sheep teeth mice dice geese deer".split())

# Words that compute, count, compare, negate or hedge. Their plurals are included.
NOT_NOUNS = frozenset(
    """
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety half
    halves third fourth fifth sixth seventh eighth ninth tenth twelfth hundredth thousandth
    millionth lakh crore quadrillion plus minus over root factorial twice double doubled triple
    tripled negative negated inverse reciprocal repeating recurring modulo mod divided divides equal
    exceeds more less fewer greater least most above below under than about around not never none
    nor neither either but except unless instead wrong incorrect false invalid impossible fail error
    mistake maybe perhaps possibly probably guess seem otherwise else is was are were has does the
    this thus yes for with then when where because since
    """.split()
).union(_SCALES, _POWERS_AFTER)


def is_plain_unit(token: str, is_spaced: bool) -> bool:
    """Whether letters outside \\text can start a mark."""
    if len(token) == 1:
        return is_spaced and token in _PLAIN_LETTERS
    if token in _UNITS or token in _RATES:
        return is_spaced or token not in _ALSO_PRODUCTS
    return is_spaced and (len(token) > 3 or token in (*_POWERS_BEFORE, *_PER, *_PLURALS))


def read_mark(tokens: Sequence[str], is_one: bool) -> tuple[int, str] | None:
    """The factor ("million") and the mark, spelled one way; None if the tokens are anything else.

    Words that are no unit must end in a plural noun, unless the number `is_one`.
    """
    if sum(len(token) == 1 and token.isalpha() for token in tokens) > 1 + ("/" in tokens):
        return None  # m g h
    words = [token.lstrip(TEXT) for token in tokens if token not in ("{", "}", ".", "*")]
    words = " ".join(_RATES.get(word, word) for word in words).replace("^ - ", "^ -").split()
    factor = _SCALES.get(words[0].lower(), 1) if words else 1
    del words[: factor > 1]

    powers: Counter[str] = Counter()
    last, sign, power, lacks_noun = "", 1, 1, False
    remaining = iter(words)
    for word in remaining:
        lower = word.lower()
        if word == "^" or lower in _POWERS_AFTER:
            exponent = str(_POWERS_AFTER.get(lower) or next(remaining, ""))
            if not last or exponent not in ("2", "3", "-1", "-2", "-3"):
                return None
            powers[last] += sign * (int(exponent) - 1)
        elif unit := _UNITS.get(word) or (len(word) > 1 and _UNITS.get(lower)):
            powers[last := unit] += sign * power
            power, lacks_noun = 1, False
        elif lower in _POWERS_BEFORE and word is not words[-1]:
            power = _POWERS_BEFORE[lower]
        elif lower in _PER and (last or lower == "per") and not lacks_noun:
            sign = -1
        elif lower in _TRAILERS and last:
            continue
        elif _is_noun(lower):
            is_plural = lower in _PLURALS or (lower[-1] == "s" and lower[-2] not in "siu")
            lacks_noun = not (is_plural or is_one or sign < 0 or last == "th")
            powers[last := lower.removesuffix("s")] += sign
        else:
            return None
    if lacks_noun or len(powers) > 4 or not (powers or factor > 1):
        return None
    if "celsius" in powers or "fahrenheit" in powers:
        powers.pop("°", None)
    return factor, " ".join(unit if n == 1 else f"{unit}^{n}" for unit, n in sorted(powers.items()))


def _is_noun(word: str) -> bool:
    is_word = len(word) > 2 and word.isalpha() and not set(word).isdisjoint("aeiouy")
    return is_word and word not in NOT_NOUNS and word.removesuffix("s") not in NOT_NOUNS
