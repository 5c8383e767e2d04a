"""The answer that a response ends on: the rule of `extract="line"`."""

from __future__ import annotations

import itertools
import re
from fractions import Fraction

from rlhf_kernels._grading.compare.answers import Answer
from rlhf_kernels._grading.compare.arithmetic import BRIEF
from rlhf_kernels._grading.extract import doubts
from rlhf_kernels._grading.extract.statements import Statement, statements
from rlhf_kernels._grading.parse.marks import DENIALS, NUMBER_WORDS
from rlhf_kernels._grading.parse.tree import Stated, Words

_MAX_STATEMENTS, _MAX_MENTIONS = 6, 3

_CHOICE = re.compile(
    r"(?:[\s$(*]|\\\(|\\[a-z]+\{|[Oo]ption |[Cc]hoice ){0,8}[A-J](?:[).:}$*]|\\\)|\Z)"
)
_NUMERAL = re.compile(r"-?\d[\d,]*(?<!,)(?:\.\d+)?(?:/\d+)?")
_MENTION = re.compile(rf"\$([^$]+)\$|\\\((.+?)\\\)|({_NUMERAL.pattern}|\([A-J]\))")
_DECIMAL = re.compile(r"(\d{0,30})\.(\d{1,30})")
_WORD = re.compile(r"(?<![\\\w])[^\W\d_]{2,}")
_STARTS_WITH_WORD = re.compile(r"[*_]*(?:an? )?[a-z]{2,}(?![\w(^])")
_MAX_ENDING = 64
_PLAIN_ENDING = re.compile(
    r"\\boxed\{(-?[0-9A-J.]+|\\d?frac\{\d+\}\{\d+\})\}[\s$.\\)\]]*(?:</answer>\s*)?\Z"
    r"|<answer>\s*(-?[0-9A-J.]+)\s*</answer>\s*\Z"
    r"|Answer: (-?[0-9]+\.?)\s*\Z|answer is (-?[0-9]+\.?)\s*\Z|#### (-?[0-9]+\.?)\s*\Z"
)
_CUES = re.compile(
    r"not\b|n't|never|rather|instead|≠|\\ne|wrong|incorrect|or\b(?<!\wor)|if\b|whether|suppose"
    r"|assum|unless|check|verify|confirm|test|alternatively|otherwise|</answer>|-\Z|#\Z"
)
_VALUE_WORDS = frozenset(
    ["yes", "no", "true", "false", "none", "nosolution", "unknown", *NUMBER_WORDS]
)

# The answer, and whether the response ends in a box, which may be one of several values.
Final = tuple[str | None, bool]


def final_answer(text: str, reference: str) -> Final:
    """Of a choice's letter and the value in a box before it, the one of the reference's kind."""
    # Most responses end on one plain answer with nothing doubtful near it, and this is five times
    # as fast for them. A property test holds it to the same result.
    if plain := _PLAIN_ENDING.search(text, len(text) - _MAX_ENDING):
        start, group = plain.start(), plain.lastindex or 0
        near = text[max(0, start - doubts.MAX_GAP) : start].lower()
        is_alone = "box" not in text[max(0, start - doubts.MAX_BACK) : start]
        if is_alone and not _CUES.search(near) and not (group > 2 and _is_choice(reference)):
            return plain[group], group == 1
    return _weighed(text, reference)


def _weighed(text: str, reference: str) -> Final:
    last = None
    for statement in itertools.islice(statements(text), _MAX_STATEMENTS):
        is_tagged = statement.kind in ("box", "block")
        if is_tagged and doubts.is_denied(text, statement):
            continue
        if last and _displaces(last, statement, reference):
            break
        last = statement
        if is_tagged or (_is_choice(last.text) == _is_choice(reference) and _is_value(last.text)):
            break
    if (
        not last
        or last.text.startswith("not ")
        or doubts.is_taken_back(text, last, _is_choice(last.text))
    ):
        return None, False
    answer, is_boxed = last.text, last.kind == "box"
    for other in doubts.offered_beside(text, last):
        if _is_choice(other) == _is_choice(answer) and not _agree(answer, other):
            return None, is_boxed
    if last.kind == "block" and next(statements(answer), None):
        return final_answer(answer, reference)
    return answer, is_boxed


def _is_choice(answer: str) -> bool:
    return bool(_CHOICE.match(answer))


def _is_value(said: str) -> bool:
    if _NUMERAL.fullmatch(said):
        return True
    tree = next(iter(Answer(said).trees()), None)
    if isinstance(tree, Words):
        return len(tree.letters) == 1 or tree.letters.lower() in _VALUE_WORDS
    is_rough = said.startswith(("approx", "about"))
    return not (tree is None or is_rough or isinstance(tree, Stated))


def _displaces(label: Statement, earlier: Statement, reference: str) -> bool:
    """Words do so only if they state something else."""
    said, before = label.text, earlier.text
    if _is_value(said):
        return (
            earlier.kind != "box"
            or _is_choice(before) == _is_choice(said)
            or _is_choice(before) != _is_choice(reference)
        )
    if label.kind == "remark" and _STARTS_WITH_WORD.match(said):
        # "The answer is right", "a multiple of 3", or "rounded to 2 places".
        return earlier.kind == "remark" and not _is_value(before)
    words = {word.lower() for word in _WORD.findall(said)}
    if mentions := ["".join(found) for found in _MENTION.findall(said)]:
        is_plain = words.isdisjoint(DENIALS - {"no", "if"})
        return not (is_plain and any(_agree(before, one) for one in mentions[::-1][:_MAX_MENTIONS]))
    return not _is_value(before) and not words >= {word.lower() for word in _WORD.findall(before)}


def _agree(first: str, second: str) -> bool:
    """Whether they have one value, to the digits of a decimal among them."""
    for answer, other in ((first, second), (second, first)):
        decimal = _DECIMAL.search(other)
        digits = int(decimal[1] + decimal[2]) if decimal else 0
        if Answer(answer).equals(
            Answer(other), Fraction(1, 2 * digits) if digits else 0, budget=BRIEF
        ):
            return True
    return False
