"""Rewrites, as plainer LaTeX, what spans several tokens: x², 1,000, a repeating decimal, bold."""

from __future__ import annotations

import re
import unicodedata
from fractions import Fraction

from rlhf_kernels._grading.parse.tree import MAX_DIGITS, Unreadable

MAX_LENGTH = 1000
GREEK = """
    alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho varsigma
    sigma tau upsilon phi chi psi omega
    """.split()

_SIGN_OFF = "I hope it is correct."
_BOLD = re.compile(r"(?<![^\s$(:])\*\*(?=\S)(.*?)\*\*(?![0-9])", re.DOTALL)
_TIME_OF_DAY = re.compile(r"(?<![A-Za-z])([ap])\.\s?m\b\.?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[,}! ][0-9]{3}")
_THOUSANDS = re.compile(
    r"(?<![\w.^])(?<![0-9],)[1-9][0-9]{0,2}"
    r"(?:(?:(?:, ?\\! ?|\{,\} ?|\\, ?|,)[0-9]{3})+|(?:(?:\\ | )[0-9]{3})+(?!/))(?!,?[0-9])"
)
REPEATING = re.compile(
    r"(?<![0-9.])([0-9]*\.[0-9]*) ?"
    r"(\\(?:overline|bar) ?(?:\{[0-9]+\}|[0-9](?![0-9]))|\\dot ?(?:\{[0-9]\}|[0-9])"
    r"(?:[0-9]*\\dot ?(?:\{[0-9]\}|[0-9]))?)"
)
_SCRIPTS = re.compile("([⁰¹²³⁴-⁻ⁿⁱʰʲʳʷʸˡˢˣᴬ-ᵡᶜᶠᶻ]+)|([₀-₋ₐ-ₜᵢ-ᵪⱼ]+)|([¼-¾⅐-⅞])")
# ①③ picks two statements, and is not 13.
_NOT_ENCLOSED = re.compile("[^①-⓿]+")
# A sign that the pattern is worth trying, the pattern, and the plainer LaTeX for it.
_REWRITES = [
    (sign, re.compile(pattern, re.DOTALL), plainer)
    for sign, pattern, plainer in [
        ("{}", r"\{\}(?=\^)", ""),
        ("log", r"\blog(2|10)\(", r"log_{\1}("),
        ("}_", r"(?<![\w}^])\{([A-Za-z])\}_", r" \1_"),
        (r"\rm", r"\{\\rm\b|\\rm ?\{", r"\\mathrm{"),
        (r"\hspace", r"\\hspace\{[^{}]*\}", " "),
        ("color", r"\\textcolor\{\w+\}|\\color\{\w+\}(?=\{)", r"\\mathbf"),
        ("color", r"\\color\{\w+\}", ""),
        # As a factor of its own, so that 84 ÷ 7 is arithmetic where 84/7 is a fraction.
        *((sign, r"\\div(?![a-z])|÷", "*1/") for sign in (r"\div", "÷")),
        ("10^", r"(?<=[0-9]) ?[xX] ?(?=10\^)", "*"),
        (r"\AA", r"\\AA\b", "Å"),
        (r"\not", r"\\not ?=", "≠"),
        (" cent", r"\bper cent\b", "percent"),
        ("\\\\[", r"\\\\\[[0-9.]+[a-z]{2}\]", r"\\\\"),
        (r"{\text", r"\\frac\{(\\text\{[ a-z]+\})\}\{(\\text\{[ a-z]+\}(?:\^2)?)\}", r" \1/\2"),
    ]
]
_SYSTEM = re.compile(
    r"(?:\\begin\{cases\}|\\left ?\\\{\s?\\begin\{(?:array\}\{l|aligned)\})(.*?)"
    r"\\end\{\w+\}(?:\s?\\right\.)?",
    re.DOTALL,
)
_ALIGNED = re.compile(r"\\begin\{(align(?:ed|\*)?|gathered)\}(.*?)\\end\{\1\}", re.DOTALL)
_CROSS_PRODUCT = re.compile(r"(?:\\times|×)(?= ?\(?\\(?:vec|overrightarrow|mathbf ?\{?[A-Za-z]))")
_DEGREES = str.maketrans("º˚", "°°")
_LETTERS = {
    **{0x3B1 + index: f"\\{name} " for index, name in enumerate(GREEK)},
    **{0x391 + index: f"\\{name.title()} " for index, name in enumerate(GREEK)},
    **{ord("∛"): r"\sqrt[3]", ord("∜"): r"\sqrt[4]", ord("\N{ZERO WIDTH SPACE}"): ""},
}


def rewritten(text: str, literal: bool) -> tuple[str, bool]:
    """Also says whether a comma can be read in two ways. With `literal`, it separates."""
    if len(text) > MAX_LENGTH:
        raise Unreadable
    if not text.isascii():
        text = _SCRIPTS.sub(_script, text).replace("\N{DOUBLE-STRUCK CAPITAL R}", r"\mathbb{R}")
        text = _NOT_ENCLOSED.sub(_plain, text.translate(_DEGREES)).translate(_LETTERS)
        if len(text) > 2 * MAX_LENGTH:
            raise Unreadable
    for sign, pattern, plainer in _REWRITES:
        if sign in text:
            text = pattern.sub(plainer, text)
    if r"\begin" in text:
        text = _ALIGNED.sub(_run_on, _SYSTEM.sub(_listed, text))
    if r"\vec" in text or r"\mathbf" in text or "arrow" in text:
        text = _CROSS_PRODUCT.sub(r"\\cross ", text)  # which is not read, as it does not commute
    if "**" in text:
        text = _BOLD.sub(r"\1", text)
    if "." in text:
        text = _TIME_OF_DAY.sub(r"\1m", text.removesuffix(_SIGN_OFF))
    is_ambiguous = False

    def joined(number: re.Match[str]) -> str:
        nonlocal is_ambiguous
        if re.fullmatch(r"[0-9]+(,[1-9][0-9]*)+", number[0]):
            before = number.string[: number.start()]
            opened = sum(map(before.count, ("(", "[", r"\{", r"\langle")))
            if literal or opened > sum(map(before.count, (")", "]", r"\}", r"\rangle"))):
                return number[0]
            is_ambiguous = True
        return _digits(number[0])

    if _MAYBE_THOUSANDS.search(text):
        text = _THOUSANDS.sub(joined, text)
    if "." in text and "\\" in text:
        text = REPEATING.sub(_repeating, text)
    return text, is_ambiguous


def _listed(system: re.Match[str]) -> str:
    """Equations under a brace, as a list. A function that is defined in pieces stays as it is."""
    rows = [row.strip(" \n,") for row in system[1].replace("&=", "=").split(r"\\") if row.strip()]
    is_system = all(row.count("=") == 1 and "&" not in row and "," not in row for row in rows)
    return ", ".join(rows) if is_system else system[0]


def _run_on(aligned: re.Match[str]) -> str:
    """Its rows on one line. One that starts with = or ⇒ goes on from the row before it."""
    rows = filter(None, (row.strip(" \n,.") for row in aligned[2].replace("&", " ").split(r"\\")))
    return re.sub(r"\0(?==|\\approx|\\Rightarrow|\\implies)", " ", "\0".join(rows)).replace(
        "\0", ", "
    )


def _plain(found: re.Match[str]) -> str:
    return unicodedata.normalize("NFKC", found[0])


def _script(found: re.Match[str]) -> str:
    plain = _plain(found)
    if found[3]:
        return r"\frac{" + plain.replace("\N{FRACTION SLASH}", "}{") + "}"
    return ("^{" if found[1] else "_{") + plain + "}"


def _repeating(found: re.Match[str]) -> str:
    start, period = found[1], _digits(found[2])
    if len(start + period) > MAX_DIGITS:
        raise Unreadable
    once, before = Fraction(start + period), Fraction(start + "0")
    return f"({before + (once - before) / (1 - Fraction(1, 10 ** len(period)))})"


def _digits(text: str) -> str:
    return re.sub("[^0-9]", "", text)
