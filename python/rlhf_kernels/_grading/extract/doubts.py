"""Whether a response stands by a statement: it may deny it, take it back, or offer another."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from rlhf_kernels._grading.extract.boxes import MAX_GAP
from rlhf_kernels._grading.extract.statements import MAX_SEARCH, Statement, tagged_statements

# How far from a statement a word, and the start of another statement, may be.
_NEAR, MAX_BACK = 60, 1100
_MAX_LISTED = 3

# Delimiters, spacing and styles, which may stand between any two words.
_LAYOUT = r"(?:[\s${}*~]|\\[][(),;! ]|\\q?quad|\\text(?:bf)?\{|</?answer>)"
_SKIP = _LAYOUT + "{0,12}"


def _compiled(pattern: str) -> re.Pattern[str]:
    """In it, ~ is any layout, _ a space and ' either apostrophe."""
    pattern = pattern.replace("~", _SKIP).replace("_", r"\ ").replace("'", "['\u2019]")
    return re.compile(pattern, re.IGNORECASE | re.VERBOSE)


# "x cannot be 5" is left out: it answers the question what x cannot be.
_DENIAL = _compiled(r"""
    (?: (?:not|n't|never|rather_than|instead_of|(?:wrong|incorrect)_answer(?:_is|:)?)
      | (?:answer|it)_(?:cannot|can't|could_not)_be
      | (?:(?:n't|not)_(?:think|believe)|doubt|suppose|assume)(?:_that)?_(?:the_answer|it)_is
    ) ~ (?:[a-z]_?=_?)? \Z
    | (?:^|[=$(]|=_|is_)-\Z
""")

_WRONG = r"""_?(?:
    (?:'s|is|was|must_be|seems|looks)(?:_\w+ly)?_(?:wrong|incorrect|a_mistake)
    | (?:(?:'s|is|was)_not|isn't|can't_be|cannot_be|(?:does_not|doesn't)_(?:seem|look))
      _(?:the_)?(?:right|correct|answer)
)\b"""
_REFUTED_AT_ONCE = _compiled(rf"~(?:\?|{_WRONG}|is_impossible|[.,;]?~(?:but|or)\W{{0,9}}\Z)")
_NO = _compiled(r"~[.,;!]?~(?:but_)?no(?:pe)?(?:[,.!](?!_because|_since)|_wait|\Z)")
# After another number or option, "that" may mean the other one.
_REFUTED = _compiled(rf"""
    ^(?:(?!(?-i:\b[A-HJ]\b)|\bif\b)\D){{0,200}}?\b(?:that|this|it|which){_WRONG}
    | \b(?:my|the|that|this)_(?:final_)?answer{_WRONG}
""")
_CHECK_FAILS = _compiled(rf"[.!\n]_?(?:but_|so_)?(?:that|this){_WRONG}")
_DENIED_LATER = _compiled(r"""
    \b(?:answer|it|that|this)(?:_is_not|'s_not|_isn't|_cannot_be|_can't_be)~(?:\\boxed\{)?
    | not~\\boxed\{
""")
_GOES_ON = re.compile(r"\w|[./,]\d")
_SECOND_THOUGHTS = _compiled(r"""
    (?:^|[.!?,;:\n—])[_*]{0,4}(?:but_|oh,?_|no,?_)?
    (?: (?:wait|hold_on|hm+|oops|correction)(?:[,.!:…—]|\s{0,4}\Z|_(?:let|that|this|no|I)\b)
      | actually,?_(?:no|wait|that|it|I|let|the_(?:correct|right))\b
      | scratch_that | never_mind | on_second_thought | maybe_not | no_idea )
    | \bI(?:_do_not_know|_don't_know|_was_wrong|_meant|(?:_am|'m)_not_sure|_take_(?:it|that)_back
      | _made_an?_(?:mistake|error)(?!_earlier|_before|_in_my_(?:previous|earlier)))
    | \bshould_(?:be|have_been)_\S{1,20}_instead\b
    | \blet(?:_me|'s|_us)_(?:re(?:do|think|consider|compute|calculate)|try_again|start_over)
""")
_REASSURED = _compiled(r"""
    \b(?:yes|confirm(?:s|ed)|checks_out|matches|verified)\b | [✓✔✅]
    | (?:\bis|'s|\bare|\bseems)_(?:indeed_)?(?:correct|right|consistent)\b
""")
# Where the marks of thinking cannot be seen, these show that it was cut off.
_STILL_WORKING = _compiled(r"""
    (?:^|[.!?,\n])_{0,4}
    (?:let_me(?!_know)|let's|let_us|but|now|hm+|wait|maybe|alternatively|(?:I|we)_(?:need|should))\b
""")
_MID_SENTENCE = re.compile(r"[A-Za-z0-9,=+(\\^_{/-]\Z")

_OR = r"(?:(?:or|alternatively|otherwise|perhaps|maybe)\b|或)"
_NUMERAL = r"-?(?:\d+(?:,\d{3})*(?:[./]\d+)?(?:\\?%)?|\\[dt]?frac\{\d+\}\{\d+\})"
# A label starts at its second letter.
_OR_BEFORE = _compiled(rf"(?:^|either|is|be|:|\#|\d,_)~({_NUMERAL})~,?_?or~(?:(?:final_)?a)?\Z")
_OR_AFTER = _compiled(rf"""
    ~[,.]?~\(?{_OR}(?:_maybe|_perhaps|_possibly|_else)?,?_?
    (?: \$([^$]{{1,100}})\$ | \\\((.{{1,100}}?)\\\)
      | ~({_NUMERAL}|(?-i:\([A-J]\)|[A-J](?![_'])))(?!_?[-+*/^\\]|\w|[.,]\d|\.\.) )
""")
_LISTS = re.compile(rf"(?:{_LAYOUT}|[,;/]|(?<=\n)-|and\b)*")
_OFFERS = _compiled(rf"(?<![a-z]){_OR}")


def is_denied(text: str, statement: Statement) -> bool:
    """By the words just before it: not \\boxed{5}."""
    return bool(_DENIAL.search(text, max(0, statement.start - _NEAR), statement.start))


def is_taken_back(text: str, statement: Statement, is_choice: bool) -> bool:
    """By what follows it. After a choice come its own words, and verdicts on the others."""
    rest = text[statement.end : statement.end + MAX_SEARCH]
    answer = statement.text.removesuffix(".") or "."
    if _REFUTED_AT_ONCE.match(rest) or _REFUTED.search(rest):
        return True
    if (no := _NO.match(rest)) and "no" not in answer.lower() and not (is_choice and "\n" in no[0]):
        return True
    ending = rest[-20:].rstrip()
    is_cut_off = _MID_SENTENCE.search(ending) and not _confirms(ending, answer)
    if is_cut_off and _STILL_WORKING.search(rest):
        return True
    for denial in _DENIED_LATER.finditer(rest):
        end = denial.end()
        if rest.startswith(answer, end) and not _GOES_ON.match(rest, end + len(answer)):
            return True
    doubts = [*_SECOND_THOUGHTS.finditer(rest), *(() if is_choice else _CHECK_FAILS.finditer(rest))]
    return bool(doubts) and not _confirms(rest[max(doubt.end() for doubt in doubts) :], answer)


def _confirms(text: str, answer: str) -> bool:
    """In words, or by a check that comes to the answer."""
    before, found, after = text.rpartition(answer)
    comes_to_it = found and before.rstrip(" $").endswith(("=", " is")) and not after.strip(" $.\n")
    return bool(comes_to_it or _REASSURED.search(text))


def offered_beside(text: str, statement: Statement) -> Iterator[str]:
    """What it is listed with, or joined to by "or". That may be its own value in another form."""
    start = statement.start
    if after := _OR_AFTER.match(text, statement.end):
        yield "".join(after.groups(""))
    if before := _OR_BEFORE.search(text, max(0, start - _NEAR), start):
        yield before[1]
    earlier = text[max(0, start - MAX_BACK) : start]
    for other in itertools.islice(tagged_statements(earlier), _MAX_LISTED):
        gap, earlier = earlier[other.end :], earlier[: other.start]
        is_listed = other.kind == statement.kind == "box" and _LISTS.fullmatch(gap)
        if len(gap) > MAX_GAP or not (is_listed or (_OFFERS.search(gap) and len(gap.split()) < 9)):
            return
        yield other.text
