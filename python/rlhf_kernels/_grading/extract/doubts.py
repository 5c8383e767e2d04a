"""Whether a response stands by a statement: it may deny it, take it back, or offer another."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rlhf_kernels._grading.extract.statements import MAX_SEARCH, Statement, tagged_statements

# How far from a statement a word, and the end and the start of another statement, may be.
_NEAR, MAX_GAP, MAX_BACK = 60, 100, 1100

# Delimiters, spacing and styles, which may stand between any two words.
_LAYOUT = r"(?:[\s${}*~]|\\[][(),;! ]|\\q?quad|\\text(?:bf)?\{|</?answer>)"
_NUMERAL = r"-?[0-9]+(?:[./][0-9]+)?(?:\\?%)?"

_DENIAL = re.compile(
    r"(?:(?:not|n't|never|rather than|instead of|≠|\\neq?|(?:wrong|incorrect) answer(?: is|:)?)"
    rf"(?: be| equal| to| the answer)*{_LAYOUT}{{0,12}}(?:[a-z] ?= ?)?"
    r"|(?:^|[=$(]|= |is )-)\Z",
    re.IGNORECASE,
)
_WRONG = (
    r"(?:(?:'s|is|was|must be|seems|looks)(?: \w+ly)? (?:wrong|incorrect|a mistake)"
    r"|(?:(?:'s|is|was) not|isn't|can't be|cannot be) (?:right|correct|the answer))\b"
)
_REFUTED_AT_ONCE = re.compile(
    rf"{_LAYOUT}{{0,12}}(?:\?|{_WRONG}"
    rf"|[.,;!]?{_LAYOUT}{{0,12}}(?:(?:but )?no(?:pe)?\b(?![ -]\w)|(?:but|or)\W*\Z))",
    re.IGNORECASE,
)
_REFUTED = re.compile(
    rf"\b(?:that|this|it|which|(?:my|the|that|this) (?:final )?answer) ?{_WRONG}", re.IGNORECASE
)
_DENIED_LATER = re.compile(
    rf"(?:\b(?:answer|it|that|this)(?: is not|'s not| isn't| cannot be| can't be){_LAYOUT}{{0,12}}"
    rf"(?:\\boxed\{{)?|not{_LAYOUT}{{0,12}}\\boxed\{{)",
    re.IGNORECASE,
)
_GOES_ON = re.compile(r"\w|[./,]\d")
_SECOND_THOUGHTS = re.compile(
    r"(?:^|[.!?,;:\n—])[ *]{0,4}(?:but |oh,? |no,? )?"
    r"(?:(?:wait|hold on|hm+|oops|actually|correction)(?:[,.!:…—]|\s{0,4}\Z| (?:let|that|this|no|I)\b)"
    r"|scratch that|never mind|on second thought|maybe not|no idea)"
    r"|\bI(?: do not know| don't know| was wrong| meant|(?: am|'m) not sure| take (?:it|that) back"
    r"| made an? (?:mistake|error)(?! earlier| before| in my (?:previous|earlier)))"
    r"|\bshould (?:be|have been) \S+ instead\b"
    r"|\blet(?: me|'s| us) (?:re(?:do|think|consider|compute|calculate)|try again|start over)"
    r"|\blet(?: me(?! know)|'s| us)\b[^.!?\n]{0,200}\Z",
    re.IGNORECASE,
)
_REASSURED = re.compile(
    r"\b(?:yes|(?<!not )(?:correct|right)|confirm\w*|checks out|verified|holds|consistent)\b"
    r"[^?\n]{0,200}?[.!]|✓",
    re.IGNORECASE,
)

_OR = r"(?:or|alternatively|otherwise)\b"
_OR_BEFORE = re.compile(
    rf"(?:^|either|is|be|:|####){_LAYOUT}{{0,12}}({_NUMERAL}){_LAYOUT}{{0,12}},? ?or"
    rf"{_LAYOUT}{{1,12}}(?:(?:[Ff]inal )?[Aa])?\Z"  # a label starts at its second letter
)
_OR_AFTER = re.compile(
    rf"{_LAYOUT}{{0,12}}[,.]?{_LAYOUT}{{0,12}}\(?{_OR}(?: maybe| perhaps| possibly| else)?,? ?"
    rf"(?:\$([^$]{{1,100}})\$|\\\((.{{1,100}}?)\\\)"
    rf"|{_LAYOUT}{{0,12}}({_NUMERAL}|\(?[A-J]\b\)?)(?! ?[-+*/^\\\w]))",
    re.IGNORECASE,
)
_LISTS = re.compile(rf"(?:{_LAYOUT}|[,;/]|(?<=\n)-|and\b)*")
_OFFERS = re.compile(rf"\b{_OR}", re.IGNORECASE)


def is_denied(text: str, statement: Statement) -> bool:
    """By the words just before it: not \\boxed{5}."""
    return bool(_DENIAL.search(text, max(0, statement.start - _NEAR), statement.start))


def is_taken_back(text: str, statement: Statement, is_choice: bool) -> bool:
    """By what follows it. After a choice, "that is wrong" soon comes to mean the other options."""
    rest = text[statement.end : statement.end + MAX_SEARCH]
    if _REFUTED_AT_ONCE.match(rest) or _REFUTED.search(rest[:_NEAR] if is_choice else rest):
        return True
    answer = statement.text.removesuffix(".")
    for denial in _DENIED_LATER.finditer(rest):
        end = denial.end() + len(answer)
        if rest.startswith(answer, denial.end()) and not _GOES_ON.match(rest, end):
            return True
    doubted = max((doubt.end() for doubt in _SECOND_THOUGHTS.finditer(rest)), default=None)
    return doubted is not None and not _REASSURED.search(rest, doubted)


def offered_beside(text: str, statement: Statement) -> Iterator[str]:
    """What it is listed with, or joined to by "or". That may be its own value in another form."""
    start = statement.start
    if after := _OR_AFTER.match(text, statement.end):
        yield "".join(after.groups(""))
    if before := _OR_BEFORE.search(text, max(0, start - _NEAR), start):
        yield before[1]
    earlier = text[max(0, start - MAX_BACK) : start]
    if (other := next(tagged_statements(earlier), None)) and len(
        gap := earlier[other.end :]
    ) <= MAX_GAP:
        is_listed = other.kind == statement.kind == "box" and _LISTS.fullmatch(gap)
        if is_listed or (_OFFERS.search(gap) and len(gap.split()) <= 8):
            yield other.text
