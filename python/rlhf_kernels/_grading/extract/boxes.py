"""Finds a text's boxes, and the last tagged answer: the rule of `extract="tags"`.

Every function passes over the text a fixed number of times, and no pattern here can backtrack
further than a line.
"""

import re
from collections.abc import Iterator

from rlhf_kernels._grading.extract.formats import ANSWER, END_ANSWER

# How far back from the end a box is looked for.
MAX_BRACES = 10_000
_MAX_AROUND = 1000

_BOX, _FRAME = r"\boxed", r"\fbox"
_OPENING = re.compile(r" {0,8}\{")
_FLAT = re.compile(r" {0,8}\{([^{}\\]{0,200})\}")
_UNBRACED = re.compile(
    r" {0,8}(-?[0-9]{1,80}(?:\.[0-9]{1,80})?(?=[.,] [A-Za-z]{2})"
    r"|(?:[-0-9][^$\n]{0,80}?|(?<= )\\(?![]\\)]|boxed|fbox)[^$\n]{1,80}?|(?<= )[A-Za-z])"
    r"(?=\$|\\[])]|\.?[ \r]{0,8}$))",
    re.MULTILINE,
)
# An escape is matched so that it is skipped: \{ is a character in LaTeX, and opens no group.
_BRACE_OR_ESCAPE = re.compile(r"[{}]|\\[{}\\]")
# How far apart two boxes may be, and still stand together.
MAX_GAP = 100
_NAME_BEFORE = re.compile(r"(?:^|\$|\\[([]|, |[a-z]{2} ) ?([A-Za-z](?:_[0-9])?) ?= ?$")
_CORRECTION = re.compile(
    r"\b(?:no|not|wait|wrong|incorrect|mistake|actually|instead|rather|but|sorry|oops)\b|n't",
    re.IGNORECASE,
)
_BOX_OR_BRACE = re.compile(r"\\(?:boxed|fbox) {0,8}\{|" + _BRACE_OR_ESCAPE.pattern)


# A box's content, and where the box starts and ends.
_Box = tuple[str, int, int]


def tagged_answer(text: str) -> str | None:
    """The last <answer> block, or the last box in it; with no such block, the last box."""
    block = _last_answer_block(text)
    text = text if block is None else block
    for box in boxes_from_last(text):
        return outermost(text, box)[0] or None
    return (block or "").strip() or None


def outermost(text: str, box: _Box) -> _Box:
    """The box, or the one around it if that holds more: \\boxed{-\\boxed{5}} is not 5."""
    content, start, end = box
    if "}" not in text[end : end + _MAX_AROUND]:
        return box
    openings: list[re.Match[str]] = []
    for mark in _BOX_OR_BRACE.finditer(text, max(0, start - _MAX_AROUND), end + _MAX_AROUND):
        if mark[0] == "}" and openings:
            opening = openings.pop()
            if len(opening[0]) > 1 and opening.start() < start and mark.end() > end:
                inside = text[opening.end() : mark.start()].strip()
                content = content if inside == text[start:end] else inside
                start, end = opening.start(), mark.end()
        elif mark[0][-1] == "{" and mark[0] != r"\{":
            openings.append(mark)
    return content, start, end


def closing_boxes(text: str) -> list[str]:
    """The contents of the last boxes, as far back as they follow closely and uncorrected.

    Each keeps the "x =" before it, which may show that they come in another order.
    """
    if text.rfind(END_ANSWER) > text.rfind(_BOX):
        text = _last_answer_block(text) or text
    run: list[str] = []
    following = 0
    for content, start, end in boxes_from_last(text):
        if run and (following - end > MAX_GAP or _CORRECTION.search(text, end, following)):
            break
        name = _NAME_BEFORE.search(text, max(0, start - 20), start)
        run.append(f"{name[1]} = {content}" if name and "=" not in content else content)
        following = start
    return run[::-1]


def boxes(text: str) -> list[str]:
    """The contents of the text's boxes, in order, each once."""
    return list(dict.fromkeys(reversed([content for content, _, _ in boxes_from_last(text)])))


def last_block(text: str, start: int, end: int) -> _Box | None:
    """The last closed <answer> block between two places, untrimmed."""
    last_closing = text.rfind(END_ANSWER, start, end)
    if last_closing < 0 or (opening := text.rfind(ANSWER, start, last_closing)) < 0:
        return None
    closing = text.find(END_ANSWER, opening)
    return text[opening + len(ANSWER) : closing], opening, closing + len(END_ANSWER)


def _last_answer_block(text: str) -> str | None:
    block = last_block(text, 0, len(text))
    return block[0] if block else None


def boxes_from_last(text: str) -> Iterator[_Box]:
    """Each closed box that holds no other, trimmed. Past the limit, a blank one."""
    limit = searched = len(text)
    box, steps = text.rfind(_BOX), 0
    while steps <= MAX_BRACES:
        if (start := text.rfind(_FRAME, box + 1, searched)) >= 0:
            after = start + len(_FRAME)
        elif box >= 0:
            start, after = box, box + len(_BOX)
        else:
            return
        steps += 10
        if found := _FLAT.match(text, after, limit) or _UNBRACED.match(text, after):
            yield found[1].strip(), start, found.end()
            limit = start
        elif opening := _OPENING.match(text, after):
            depth = 1
            for mark in _BRACE_OR_ESCAPE.finditer(text, opening.end(), limit):
                depth += (mark[0] == "{") - (mark[0] == "}")
                steps += 1
                if depth == 0:
                    yield text[opening.end() : mark.start()].strip(), start, mark.end()
                if depth == 0 or steps > MAX_BRACES:
                    break
            # An earlier box must close before this one, so no text is scanned twice.
            limit = start
        searched = start
        if start == box:
            box = text.rfind(_BOX, 0, start)
    yield "", 0, 0
