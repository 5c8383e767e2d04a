"""What the policy itself wrote in one reply, and the part of it that follows the thinking."""

from __future__ import annotations

import re

from rlhf_kernels._grading.chat import families
from rlhf_kernels._grading.extract.formats import END_THINK, THINK

# Several, as a base model may close its turn and then the text.
_STOP = re.compile(
    rf"(?:(?:<[|｜][\w▁]{{1,40}}[|｜]>|{'|'.join(map(re.escape, families.STOPS))})\s*){{1,3}}\Z"
)
_MAX_STOP = 128


def own_text(response: str) -> str:
    """With think tags for any family's marks, and without what others said or the stop token."""
    if not families.has_marks(response):
        return response
    text = without_tool_output(families.as_chatml(response))
    text = _without_blocks(text, families.OTHER, families.ASSISTANT)
    stop = _STOP.search(text, max(0, len(text) - _MAX_STOP))
    return text[: stop.start()] if stop else text


def without_tool_output(text: str) -> str:
    return _without_blocks(text, families.TOOL, families.END_TOOL)


def conclusion(text: str) -> str:
    """What follows the thinking: nothing, if that never ends."""
    text = text.rpartition(END_THINK)[2]
    return "" if THINK in text else text


def _without_blocks(text: str, opening: str, closing: str) -> str:
    """A block that is never closed runs to the end."""
    first, *blocks = text.split(opening)
    # A tool can be made to print the closing mark, so only the last one of a block counts.
    after = [block.rpartition(closing)[2] if closing in block else "" for block in blocks]
    return "\n".join([first, *after])
