"""Reads the think/answer format: whether a response keeps to it, and what its final answer is.

Responses are written by a policy that is paid for fooling this code, so every function passes over
the text a fixed number of times, and no pattern here has an unbounded repetition to backtrack into.
"""

import re
from collections.abc import Iterator

THINK, END_THINK = "<think>", "</think>"
_ANSWER, _END_ANSWER = "<answer>", "</answer>"
_BOX = r"\boxed"
_OPENING = re.compile(r" {0,8}\{")

_TAGS_IN_ORDER = [THINK, END_THINK, _ANSWER, _END_ANSWER]
_TAG = re.compile(f"({'|'.join(_TAGS_IN_ORDER)})")
# An escape is matched so that it is skipped: \{ is a character in LaTeX, and opens no group.
_BRACE_OR_ESCAPE = re.compile(r"[{}]|\\.")


def is_well_formed(response: str) -> bool:
    """Whether this is one think block, then one answer block, neither blank, and nothing else."""
    pieces = _TAG.split(response, maxsplit=len(_TAGS_IN_ORDER) + 1)
    if pieces[1::2] != _TAGS_IN_ORDER:
        return False
    before, thinking, between, answer, after = pieces[::2]
    return bool(thinking.strip() and answer.strip()) and not (before + between + after).strip()


def final_answer(response: str) -> str | None:
    """The trimmed answer that follows the thinking, or None if there is none or it is blank."""
    conclusion = response.rpartition(END_THINK)[2]
    if THINK in conclusion:
        return None
    block = _last_answer_block(conclusion)
    text, unboxed = (conclusion, "") if block is None else (block, block.strip())
    return next(_boxes_from_last(text), unboxed) or None


def boxes(text: str) -> list[str]:
    """The contents of the text's boxes, in order, each once."""
    return list(dict.fromkeys(reversed(list(_boxes_from_last(text))))) if _BOX in text else []


def _last_answer_block(text: str) -> str | None:
    _, opened, rest = text.rpartition(_END_ANSWER)[0].rpartition(_ANSWER)
    return rest.partition(_END_ANSWER)[0] if opened else None


def _boxes_from_last(text: str) -> Iterator[str]:
    """The trimmed content of each closed box that holds no other."""
    limit = searched = len(text)
    while (searched := text.rfind(_BOX, 0, searched)) >= 0:
        if opening := _OPENING.match(text, searched + len(_BOX)):
            end = _closing_brace(text, opening.end(), limit)
            if end is not None:
                yield text[opening.end() : end].strip()
            # An earlier box must close before this one, so no text is scanned twice.
            limit = searched


def _closing_brace(text: str, start: int, limit: int) -> int | None:
    depth = 1
    for match in _BRACE_OR_ESCAPE.finditer(text, start, limit):
        depth += (match[0] == "{") - (match[0] == "}")
        if depth == 0:
            return match.start()
    return None
