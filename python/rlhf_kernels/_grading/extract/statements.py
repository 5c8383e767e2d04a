"""The places where a response states an answer: `<answer>` blocks, boxes and labels."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from rlhf_kernels._grading.extract.boxes import boxes_from_last, last_block, outermost

# How far back a label is looked for, in characters and in words such as "answer".
MAX_SEARCH, _MAX_ANCHORS = 32_768, 100
_MAX_BOXES = 6

# A label starts at one of these, which `str.rfind` finds many times faster than a pattern would.
_ANCHORS = ("nswer", "NSWER", "orrect ", "####", "A:", "答案")
_SUBJECT = r"""
    (?: nswers?(?:\ (?:to|for)(?:\ [\w()]+){1,6}?|\ choice|\ here)?
      | orrect\ (?:option|choice|value|result)
    )[*_"}]{0,3}\ ?
"""
_VERB = r"""
    (?:is|are|(?:(?P<would>would)|should|must|will)\ be)\b
    (?:,?\ (?:(?:actual|real|simp|clear|exact|definite|probab|(?:most\ )?like)ly
        |indeed|thus|therefore|then|now|just|still|equal\ to)\b,?)?
"""
_LABEL = re.compile(
    rf"""(?:{_SUBJECT}(?:(?P<verb>{_VERB})(?:[*_]{{0,2}}\ ?:)?|[:：]|(?P<heading>(?=\r?\n)))
        |(?<=inal\ a)nswer\ ?=|(?P<hashes>\#{{4}})(?!\#)|(?P<a>A:)|答案(?:[是为][:：]?|[:：])
    )(?:(?:\*\*|__)(?=\s)|\ ?\}})?""",
    re.IGNORECASE | re.VERBOSE,
)
# What may stand on the line before "nswer" in a heading, and before "A:".
_BEFORE_HEADING = re.compile(r"[\s#*_]*(?:final )?a", re.IGNORECASE)
_BEFORE_A = re.compile(r"[ \t]*(?:\*\*)?")
_OPTION_B = re.compile(r"\s*(?:\*\*)?\(?B[:.)]")
# Before a label whose answer is only supposed, is denied or checked, or is one of others.
_UNASSERTED = re.compile(
    r"(?:\b(?:if|whether|suppose|assume|unless|doubt|not(?: true| sure)? that|or(?= the ))\b"
    r"|(?:n['\u2019]t|not) (?:think|believe|say|mean))(?:(?! and | then )[^.,;:!?\n])*\Z"
    r"|\b(?:(?:check|verif|confirm|test)\w*(?: of)? (?:the|our|my|this)(?: final)?"
    r"|wrong|incorrect|tempting|common|naive|other|each|second best) a\Z|\binc\Z",
    re.IGNORECASE,
)
# In the sentence of one that may be about another case than the problem's.
_IN_PASSING = re.compile(
    r"\b(?:if\b|in general|for \W{0,3}\w ?=)(?:(?!\b(?:so|thus|therefore|hence)\b)[^.!?]|\.\d)*\Z"
    r"|\([^)]*\Z",
    re.IGNORECASE,
)
_LINE = re.compile(
    r"(\s{0,100})((?:\\\[(?s:.{1,1000}?)\\\]|\$\$[^$]{1,1000}\$\$)(?![ ,]*(?:[$\\]|or ))|.{0,2000})"
)
WORD = re.compile(r"(?<![\\A-Za-z])[A-Za-z]{3,}|[\u4e00-\u9fff]")
_STARTS_WITH_NUMERAL = re.compile(r"[-*$\\(]*\d")
_NUMBERED = re.compile(r"(?:\*\*)?\d+(?:[.)]|\.\d) +[*A-Z]|[-*•] ")
# The letter of C. 12 ends no sentence, and nor does the St. of a name.
_INITIAL = re.compile(r"(?:\*\*)?(?!No)[A-Z][a-z]?\.")
_CLAUSE_END = re.compile(
    r"\.(?=(?:\*\*|\$|\\\)|\"|\})? +[^a-z\s])|。|</|,? (?:because|since|which|as|so|given that)\b"
    r"|,? and (?:it|this|that|we|I|the)\b"
)
_BRACE = re.compile(r"\\.|[{}]")


# A remark is a label inside a sentence, "the answer is", and an aside is one made in passing.
Kind = Literal["block", "box", "label", "remark", "aside"]


class Statement(NamedTuple):
    text: str
    start: int
    end: int
    kind: Kind


def statements(text: str) -> Iterator[Statement]:
    """From the last, without the blank ones."""
    end = len(text)
    for tagged in tagged_statements(text):
        yield from _labelled(text, tagged.end, end)
        yield tagged
        end = tagged.start
    yield from _labelled(text, 0, end)


def tagged_statements(text: str) -> Iterator[Statement]:
    """The boxes, and the blocks that hold none, from the last."""
    end = len(text)
    for box in itertools.islice(boxes_from_last(text), _MAX_BOXES):
        if box[2] > end:
            continue  # inside one that was given
        content, start, stop = outermost(text, box)
        yield from _blocks(text, stop, end)
        if content:
            yield Statement(content, start, stop, "box")
        end = start
    yield from _blocks(text, 0, end)


def _blocks(text: str, start: int, end: int) -> Iterator[Statement]:
    for _ in range(_MAX_ANCHORS):
        if not (block := last_block(text, start, end)):
            return
        content, end, stop = block
        if content := content.strip():
            yield Statement(content, end, stop, "block")


def _labelled(text: str, start: int, end: int) -> Iterator[Statement]:
    start, searched = max(start, end - MAX_SEARCH), end
    for _ in range(_MAX_ANCHORS):
        at = start - 1
        for anchor in _ANCHORS:
            if (found_at := text.rfind(anchor, at + 1, searched)) > at:
                at = found_at
        if at < start:
            return
        searched = at
        if (label := _LABEL.match(text, at, end)) and (found := _after(label, end)):
            yield found
            end = at


def _after(label: re.Match[str], end: int) -> Statement | None:
    """The clause that follows a label, on its line or the next, unless it runs on to `end`."""
    text, at = label.string, label.start()
    before = text[max(0, at - 80) : at].rpartition("\n")[2]
    line = _LINE.match(text, label.end(), end)
    assert line
    value, is_on_next_line = line[2].rstrip(), "\n" in line[1]
    if label["hashes"]:
        # Markdown's headings have text under them.
        is_words = WORD.search(value) and not _STARTS_WITH_NUMERAL.match(value)
        is_heading = is_words and bool(text[line.end() : line.end() + 100].strip())
        if is_heading or before.endswith("#") or _NUMBERED.match(value):
            return None
    elif (
        (label["a"] and not _BEFORE_A.fullmatch(before))
        or (
            (label["a"] or (value.lstrip("*(")[:1] == "A" and is_on_next_line))
            and _OPTION_B.match(text, line.end())
        )
        or (label["heading"] is not None and not _BEFORE_HEADING.fullmatch(before))
        or (is_on_next_line and _NUMBERED.match(value))
        or _UNASSERTED.search(before)
    ):
        return None
    initial = _INITIAL.match(value)
    if cut := _CLAUSE_END.search(value, initial.end() if initial else 0):
        value = value[: cut.start()]
    elif line.end() == end < len(text):
        return None
    kind: Kind = "label"
    if before.endswith(("of the a", "is the a", "is the correct a")):
        kind = "aside"
    elif label["verb"]:
        kind = "aside" if label["would"] or _IN_PASSING.search(before) else "remark"
    answer = _unwrapped(value)
    return Statement(answer, at, line.start(2) + len(value), kind) if answer else None


def _unwrapped(value: str) -> str:
    """Without the end of a brace, bold or quotation that may have begun before the label."""
    depth = 0
    for brace in _BRACE.finditer(value) if "}" in value else ():
        if (depth := depth + (brace[0] == "{") - (brace[0] == "}")) < 0:
            value = value[: brace.start()]
            break
    for mark in ("**", '"', "`", "####"):
        bare = value.rstrip(" .,")
        if bare.endswith(mark) and mark not in bare[len(mark) : -len(mark)]:
            value = bare.removesuffix(mark).removeprefix(mark)
    return value.strip()
