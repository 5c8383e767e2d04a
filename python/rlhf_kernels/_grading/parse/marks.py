"""Reads the words after a number: a unit, or the things that it counts.

A mark on one side only is dropped, so nothing that changes or denies the number may pass for one.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from rlhf_kernels._grading.parse.tokens import TEXT, folded

MAX_TOKENS = 12
CURRENCIES = {r"\$": "dollar", "€": "euro", "£": "sterling", "¥": "yuan", "₹": "rupee"}

# Each unit's name, then its other spellings. Those of three letters or more may take a plural s.
_SPELLINGS = """
    meter metre m 米; centimeter centimetre cm CM; millimeter millimetre mm; decimeter dm;
    kilometer kilometre km Km KM; nanometer nm; inch inches in; foot feet ft; yard yd; mile mi;
    gram g gm; kilogram kg Kg KG; milligram mg; pound lb lbs; ounce oz; ton; tonne;
    liter litre L l; milliliter millilitre mL ml; gallon gal; quart; pint; cup; acre; hectare;
    second sec s; millisecond ms; minute min; hour hr hrs h; day; week; month; year yr yrs;
    ° degree deg 度; radian rad; celsius C; fahrenheit F; kelvin K; % percent; unit; 个;
    dollar USD; cent ¢; euro €; sterling £; yuan 元;
    rupee; newton N; joule J; watt W;
    volt V; ampere amp A; ohm \\Omega; hertz Hz; pascal Pa; atm; mole mol; calorie cal; kcal;
    tesla T; coulomb; farad; gauss; erg; dyne; bar; torr; angstrom Å; molar M; byte; bit;
    eV; am AM; pm PM; th st nd rd
"""
_UNITS = {
    spelling + plural: names[0]
    for names in map(str.split, _SPELLINGS.split(";"))
    for spelling in names
    for plural in (("", "s") if len(spelling) > 2 else ("",))
}
# These keep their case, and are units only in \text.
_PREFIXED = frozenset(
    prefix + unit
    for prefix in [*"TGMkmnp", r"\mu"]
    for unit in "m s g L eV Hz Pa W Wh J N V A B F C T mol".split()
)
_RATES = {"mph": "mile / hour", "kph": "km / hour", "kmph": "km / hour"}
# Outside \text, other single letters are variables; and so are these, except after a numeral.
_PLAIN_LETTERS = ("m", "g", "s", "h", "L", r"\Omega", r"\mu")
_ALSO_PRODUCTS = frozenset("mg ms mL ml gm hr am in mi yd dm nm lb ft pm Pa eV".split())
ORDINALS = ("st", "nd", "rd", "th")

_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6}
_SCALES |= {"billion": 10**9, "trillion": 10**12}
_POWERS_BEFORE = {"square": 2, "sq": 2, "cubic": 3, "cu": 3}
_POWERS_AFTER = {"squared": 2, "cubed": 3}
_PER = ("/", "per", "a", "an", "every", "each")
_TRAILERS = frozenset("old left remaining long wide tall high deep away total altogether".split())
_PLURALS = frozenset("people children men women fish sheep teeth mice dice geese deer".split())

# Words that negate or hedge.
DENIALS = frozenset(
    """
    not no never none nor neither either or but except unless instead wrong incorrect false invalid
    impossible fail error mistake maybe perhaps possibly probably guess seem otherwise else cannot
    if
    """.split()
)
NUMBER_WORDS = """
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety
    """.split()
# Those, and words that compute, count or compare. Their plurals are included.
NOT_NOUNS = frozenset(
    """
    half halves third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth hundredth
    thousandth millionth lakh crore quadrillion mln bln plus minus over root factorial twice double
    doubled triple tripled negative negated inverse reciprocal repeating recurring modulo mod
    divided divides equal exceeds more less fewer greater least most above below under than about
    around onward upward mille is was are were has does the this thus yes for with then when where
    because since
    """.split()
).union(_SCALES, _POWERS_AFTER, NUMBER_WORDS, DENIALS - {"no", "if"})
# WPM, TVs, kWh or rpm. Two capitals may be a segment or a product.
_ABBREVIATION = re.compile("[A-Z]{2,}s|[A-Z]{3,}|[a-z]+[A-Z][A-Za-z]*|[b-df-hj-np-tv-xz]{3,}")


def is_plain_unit(token: str, is_spaced: bool, follows_numeral: bool) -> bool:
    """Whether letters outside \\text can start a mark."""
    is_acronym = len(token) > 2 and token[:-1].isupper() and token not in _UNITS
    is_acronym &= token[-1] == "s" or list(token) != sorted(token)  # ABC is a product
    if token in _PLAIN_LETTERS or token in _ALSO_PRODUCTS or is_acronym:
        return follows_numeral and (is_spaced or token in ("ft", "pm"))
    if token in ORDINALS:
        return follows_numeral and not is_spaced
    if token in _UNITS or token in _RATES:
        return len(token) > 1 or not token.isascii()
    is_word = len(token) > 3 and token[0] != "\\"
    return is_spaced and (is_word or token in (*_POWERS_BEFORE, *_PER, *_PLURALS))


def read_mark(tokens: Sequence[str], before: str, is_one: bool) -> tuple[int, str] | None:
    """The factor ("million") and the mark, spelled one way; None if the tokens are anything else.

    `before` is a mark that the number already has. Words that are no unit must end in a plural
    noun, but a number that `is_one` may have a single word.
    """
    letters = [token for token in tokens if len(token) == 1 and token.isalpha()]
    is_product = len(letters) + (tokens[0] in _ALSO_PRODUCTS) > 1 + ("/" in tokens)
    if is_product or ("^" in tokens and tokens[0] in ("g", "s", "h", "L")):
        return None  # m g h, or s^2
    words = [token.lstrip(TEXT) for token in tokens if token not in "{}().*"]
    said = " ".join(_RATES.get(word, word) for word in words)
    words = said.replace("^ - ", "^ -").replace(r"\mu ", r"\mu").split()
    factor = _SCALES.get(words[0].lower(), 1) if words else 1
    del words[: factor > 1]

    powers: Counter[str] = Counter([before] if before else [])
    last, sign, power, lacks_noun = before, 1, 1, False
    is_counted = (is_one or before == "th") and len(words) == 1
    remaining = iter(words)
    for word in remaining:
        lower = folded(word)
        if word == "^" or lower in _POWERS_AFTER:
            exponent = str(_POWERS_AFTER.get(lower) or next(remaining, ""))
            if last == before or exponent not in ("2", "3", "-1", "-2", "-3"):
                return None
            powers[last] += sign * (int(exponent) - 1)
        elif unit := _UNITS.get(word) or _UNITS.get(lower) or (word in _PREFIXED and word):
            if before in CURRENCIES.values() and unit != before and sign > 0:
                return None  # $5K
            powers[last := unit] += 0 if unit == before else sign * power
            power, lacks_noun = 1, False
            is_counted |= unit == "th"
        elif lower in _POWERS_BEFORE and word is not words[-1]:
            power = _POWERS_BEFORE[lower]
        elif lower in _PER and (last or lower == "per") and not lacks_noun:
            sign, is_counted = -1, True
        elif lower == "of" and last and not lacks_noun:
            is_counted = True
        elif lower in _TRAILERS and last:
            continue
        elif _is_abbreviation(word):
            powers[last := word.removesuffix("s")] += sign
            lacks_noun = False
        elif _is_noun(lower):
            is_plural = lower in _PLURALS or (lower[-1] == "s" and lower[-2] not in "su")
            lacks_noun = not (is_plural or (is_counted and not re.search("[^e]ed$", lower)))
            powers[last := lower.removesuffix("s")] += sign
        else:
            return None
    if lacks_noun or len(powers) > 4 or not (powers or factor > 1):
        return None
    if "celsius" in powers or "fahrenheit" in powers:
        powers.pop("°", None)
    return factor, " ".join(unit if n == 1 else f"{unit}^{n}" for unit, n in sorted(powers.items()))


def _is_abbreviation(word: str) -> bool:
    """A long word in capitals is only shouted."""
    return len(word) < 5 and bool(_ABBREVIATION.fullmatch(word)) and word.lower() not in NOT_NOUNS


def changes_a_number(word: str) -> bool:
    return not NOT_NOUNS.isdisjoint([word, word.removesuffix("s")])


def _is_noun(word: str) -> bool:
    is_word = len(word) > 2 and word.isalpha() and word.islower() and set(word) & set("aeiouy")
    is_fraction = word.removesuffix("s").endswith(("teenth", "tieth"))
    return bool(is_word) and not is_fraction and not changes_a_number(word)
