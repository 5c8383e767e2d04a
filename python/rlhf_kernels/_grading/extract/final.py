"""The answer that a response ends on: the rule of `extract="line"`."""

from __future__ import annotations

import itertools
import re
from fractions import Fraction

from rlhf_kernels._grading.compare.answers import Answer
from rlhf_kernels._grading.compare.arithmetic import BRIEF
from rlhf_kernels._grading.extract import doubts
from rlhf_kernels._grading.extract.boxes import MAX_GAP
from rlhf_kernels._grading.extract.statements import WORD, Statement, statements
from rlhf_kernels._grading.parse.marks import NUMBER_WORDS
from rlhf_kernels._grading.parse.tree import (
    Named,
    Option,
    Quantity,
    Stated,
    Words,
    nodes,
    variables,
)

# The answer, and whether the response ends in a box, which may be one of several values.
Final = tuple[str | None, bool]

_MAX_STATEMENTS, _MAX_SUMMARY, _MAX_ENDING = 6, 1000, 64

_PLAIN_ENDING = re.compile(
    r"\\boxed\{(-?[0-9A-J.]+|\\d?frac\{\d+\}\{\d+\})\}(?:[\s$.]|\\[])])*(?:</answer>\s*)?\Z"
    r"|<answer>\s*(-?[0-9A-J.]+)\s*</answer>\s*\Z"
    r"|Answer: (-?[0-9]+\.?)\s*\Z|(?:The|Therefore, the|So,? the) answer is (-?[0-9]+\.?)\s*\Z"
    r"|#### (-?[0-9]+\.?)\s*\Z"
)
# Every word that can make `doubts` doubt the statement after it.
_CUES = re.compile(
    r"not\b|n['\u2019]t|never|rather|instead|wrong|incorrect|doubt|suppose|assume|or(?<![a-z]or)"
    r"|alternatively|otherwise|perhaps|maybe|或|</answer>|-\Z"
)
_CHOICE = re.compile(
    r"(?:[\s$*]|\\\(|\\[a-z]+\{|[Oo]ption |[Cc]hoice ){0,8}"
    r"(?:\(?[A-J](?:[).:}$*]|\\\)|\Z)|\([a-j]\))"
)
_NUMERAL = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
# Short words would be read as products.
_SENTENCE = re.compile(r"^[A-Za-z]+ [a-z]{3,4} |[\u4e00-\u9fff]")
_LETTER = re.compile(r"(?<=\()[A-J](?=\))")
_DECIMAL = re.compile(r"(\d{0,30})\.(\d{1,30})")
_VALUE_WORDS = {"yes", "no", "true", "false", "none", "unknown", "undefined", *NUMBER_WORDS}
_VALUE_WORDS |= {"nosolution", "infinitelymany"}


def final_answer(text: str, reference: str) -> Final:
    """Of one answer in two kinds, a choice's letter and its value, the one like the reference."""
    # Most responses end on one plain answer with nothing doubtful near it, and this is much faster
    # for them. A property test holds it to the same result.
    if plain := _PLAIN_ENDING.search(text, len(text) - _MAX_ENDING):
        start, group = plain.start(), plain.lastindex or 0
        near = text[max(0, start - MAX_GAP) : start].lower()
        is_alone = "box" not in text[max(0, start - doubts.MAX_BACK) : start]
        is_clear = group < 3 or (
            near.endswith(("\n", ". "))
            and near.rfind("(") <= near.rfind(")")
            and not _is_choice(reference)
        )
        if is_alone and is_clear and not _CUES.search(near):
            return plain[group], group == 1
    return _weighed(text, reference)


def _weighed(text: str, reference: str) -> Final:
    last = None
    for statement in itertools.islice(statements(text), _MAX_STATEMENTS):
        is_tagged = statement.kind in ("box", "block")
        if is_tagged and doubts.is_denied(text, statement):
            continue
        if last and _displaces(text, last, statement, reference):
            break
        last = statement
        if is_tagged or _is_settled(last, reference):
            break
    if not last or last.text.startswith("not "):
        return None, False
    answer, is_boxed = last.text, last.kind == "box"
    if doubts.is_taken_back(text, last, _is_choice(answer)):
        return None, False
    if any(_are_rivals(answer, other) for other in doubts.offered_beside(text, last)):
        return None, is_boxed
    if last.kind == "block" and next(statements(answer), None):
        return _weighed(answer, reference)
    return answer, is_boxed


def _is_settled(label: Statement, reference: str) -> bool:
    """Whether it displaces anything, so that the text before it need not be read."""
    is_integer = label.text.removeprefix("-").removesuffix(".").isdigit()
    return is_integer and label.kind != "aside" and not _is_choice(reference)


def _displaces(text: str, label: Statement, earlier: Statement, reference: str) -> bool:
    """Not if it is said in passing, restates the earlier one, or states no value."""
    said, before = label.text, earlier.text
    if label.kind == "aside" and earlier.kind not in ("aside", "remark"):
        return False
    # The names in a summary, as in "a = 3, b = 4, so ab = 12", are no answer by themselves.
    if _is_value(said) and not (said.count("=") > 1 and "," in said):
        if _is_choice(before) == _is_choice(reference) != _is_choice(said) and _is_value(before):
            return False
        is_rounded = "." not in reference and _DECIMAL.search(said) and _agree(before, said)
        return not is_rounded and said.replace("*", "").removesuffix("!") != before
    if not _is_value(before):
        # Words against words. "The answer is right" names nothing.
        if label.kind == "remark" and said[0].islower():
            return earlier.kind == "remark"
        return not set(WORD.findall(said.lower())) >= set(WORD.findall(before.lower()))
    if label.kind == "remark" and said[0].islower():
        return False  # "a multiple of 3", or "rounded to 2 places"
    # A summary in prose, which may run over several lines.
    pattern = _LETTER if _is_choice(before) else _NUMERAL
    ours = re.search("[A-J]", before) if _is_choice(before) else _NUMERAL.fullmatch(before)
    if not ours:
        is_stated = any(isinstance(tree, Stated) for tree in Answer(said).trees())
        return is_stated and not _agree(said, before)
    summary = text[label.start : label.start + _MAX_SUMMARY]
    named = {found.replace(",", "") for found in pattern.findall(summary)}
    return bool(named) and ours[0].replace(",", "") not in named


def _is_choice(answer: str) -> bool:
    return bool(_CHOICE.match(answer))


def _is_value(said: str) -> bool:
    """Whether it is read, and as more than words."""
    trees = [] if _SENTENCE.search(said) else Answer(said).trees()
    if not trees or isinstance(trees[0], Option | Stated):
        return _is_choice(said)
    words = (node.letters for node in nodes(trees[0]) if isinstance(node, Words))
    return all(len(word) < 3 or word.lower() in _VALUE_WORDS for word in words)


def _are_rivals(first: str, second: str) -> bool:
    """Whether they could answer one question, and differ. 90 min and 1.5 h may well be the same."""
    (kind, name), (other_kind, other_name) = _shape(first), _shape(second)
    is_alike = (
        kind is not None
        and kind == other_kind
        and (name == other_name or not (name and other_name))
    )
    return is_alike and not _agree(first, second)


def _shape(answer: str) -> tuple[object, str]:
    """Its kind, units and variables, or None if it is not read; and its name."""
    if not (trees := Answer(answer).trees()):
        return None, ""
    tree, name = trees[0], trees[0].name if isinstance(trees[0], Named) else ""
    tree = tree.value if isinstance(tree, Named) else tree
    if isinstance(tree, Option | Words):
        return Words, name
    values = [node for node in nodes(tree) if isinstance(node, Quantity)]
    symbols = {symbol for value in values for symbol in (value.mark, *variables(value.expression))}
    return (type(tree), symbols), name


def _agree(first: str, second: str) -> bool:
    """Whether they have one value, to the digits of a decimal among them."""
    for answer, other in ((first, second), (second, first)):
        decimal = _DECIMAL.search(other)
        digits = int(decimal[1] + decimal[2]) if decimal else 0
        rtol = Fraction(3, 4 * digits) if digits else 0
        if Answer(answer).equals(Answer(other), rtol, budget=BRIEF):
            return True
    return False
