"""Finds the final answer in a response.

Every function passes over the text a fixed number of times, and no pattern here can backtrack
further than a line.
"""

import re
from collections.abc import Iterator

from rlhf_kernels._grading.extract.formats import ANSWER, END_ANSWER, END_THINK, THINK

# How far back from the end a box is looked for, in braces, and an answer line, in characters.
MAX_BRACES = 10_000
MAX_LINE_SEARCH = 32_768

_TOOL, _END_TOOL = "<tool_response>", "</tool_response>"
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
_MAX_GAP = 100
_NAME_BEFORE = re.compile(r"(?:^|\$|\\[([]|, |[a-z]{2} ) ?([A-Za-z](?:_[0-9])?) ?= ?$")
_CORRECTION = re.compile(
    r"\b(?:no|not|wait|wrong|incorrect|mistake|actually|instead|rather|but|sorry|oops)\b|n't",
    re.IGNORECASE,
)
_LAST_ANSWER_LINE = re.compile(
    r"(?s:.*)^[ \t]{0,8}(?:(?:#{1,4} )?(?:\*\*|__)?"
    r"(?:(?:A|(?:final )?answer)(?:\*\*|__)?:|the (?:final )?answer is\b(?:\*\*|__)?:?)"
    r"(?:(?:\*\*|__)(?=\s))?|####(?!#))",
    re.IGNORECASE | re.MULTILINE,
)
_NEXT_LINE = re.compile(r"\s{0,100}(?:\\\[(?s:.{1,1000}?)\\\]|\$\$(?s:.{1,1000}?)\$\$|.*)")


# A box's content, and where the box starts and ends.
_Box = tuple[str, int, int]


def without_tool_output(response: str) -> str:
    """The policy's own text. A block that is never closed runs to the end."""
    if _TOOL not in response:
        return response
    first, *blocks = response.split(_TOOL)
    # A tool can be made to print the closing tag, so only the last one of a block counts.
    after = [block.rpartition(_END_TOOL)[2] if _END_TOOL in block else "" for block in blocks]
    return "\n".join([first, *after])


def conclusion(response: str) -> str | None:
    """What follows the thinking, or None if that never ends."""
    text = response.rpartition(END_THINK)[2]
    return None if THINK in text else text


def tagged_answer(text: str) -> str | None:
    """The last <answer> block, or the last box in it; with no such block, the last box."""
    block = _last_answer_block(text)
    for content, _, _ in _boxes_from_last(text if block is None else block):
        return content or None
    return (block or "").strip() or None


def line_answer(text: str) -> str | None:
    """What follows the last `####`, `Answer:` or the like at the start of a line."""
    label = _LAST_ANSWER_LINE.match(text, max(0, len(text) - MAX_LINE_SEARCH))
    rest = label and _NEXT_LINE.match(text, label.end())
    if not rest:
        return None
    answer = rest[0].strip()
    bare = answer.rstrip(".")
    if bare.endswith("**") and "**" not in bare[2:-2]:
        answer = bare[:-2].removeprefix("**")  # the bold may have begun before the label
    return answer.strip() or None


def closing_boxes(text: str) -> list[str]:
    """The contents of the last boxes, as far back as they follow closely and uncorrected.

    Each keeps the "x =" before it, which may show that they come in another order.
    """
    block = _last_answer_block(text)
    text = text if block is None else block
    run: list[str] = []
    following = 0
    for content, start, end in _boxes_from_last(text):
        if run and (following - end > _MAX_GAP or _CORRECTION.search(text, end, following)):
            break
        name = _NAME_BEFORE.search(text, max(0, start - 20), start)
        run.append(f"{name[1]} = {content}" if name and "=" not in content else content)
        following = start
    return run[::-1]


def boxes(text: str) -> list[str]:
    """The contents of the text's boxes, in order, each once."""
    return list(dict.fromkeys(reversed([content for content, _, _ in _boxes_from_last(text)])))


def _last_answer_block(text: str) -> str | None:
    _, opened, rest = text.rpartition(END_ANSWER)[0].rpartition(ANSWER)
    return rest.partition(END_ANSWER)[0] if opened else None


def _boxes_from_last(text: str) -> Iterator[_Box]:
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
