"""Cells that become text: labels, answers, and conversations."""

from __future__ import annotations

import json
import math
from typing import Any

from rlhf_kernels._grading.chat.conversations import Turn, is_reply, last_turn, said


class Structured(str):
    """A list or an object, kept as its JSON. It can be shown or grouped by."""

    __slots__ = ()


class _FromMessages(str):
    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


class Rebuilt(_FromMessages):
    """A response that was put together from messages. Only its `last` turn is graded."""

    last: Turn


class Unanswered(_FromMessages):
    """A prompt whose last message is not the assistant's, and so cannot open the thinking."""


def text(cell: Any) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        return cell.decode()
    if isinstance(cell, float) and math.isnan(cell):  # pandas' missing value
        return None
    if isinstance(cell, (list, dict)):
        return Structured(json.dumps(cell, ensure_ascii=False, default=str))
    return json.dumps(cell) if isinstance(cell, bool) else str(cell)


def label(cell: Any) -> str | None:
    return text(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def prompt(cell: Any) -> str | None:
    if (turns := conversation(cell)) is None:
        return text(cell)
    joined = "\n".join(f"{turn['role']}: {words}" for turn in turns if (words := _content(turn)))
    return joined if turns and is_reply(turns[-1]) else Unanswered(joined)


def response(cell: Any) -> str | None:
    if (turns := conversation(cell)) is None:
        return text(cell)
    own = [{**turn, "content": _text_of(turn)} for turn in turns if turn["role"] == "assistant"]
    joined = Rebuilt("\n".join(map(_content, own)))
    joined.last = last_turn(own)
    return joined


def conversation(cell: Any) -> list[dict[str, Any]] | None:
    """The cell's messages, if it is one message or a list of them."""
    if not isinstance(cell, list | dict):
        return None
    turns = [_message(item) for item in (cell if isinstance(cell, list) else [cell])]
    return None if None in turns else [turn for turn in turns if turn]


def _message(item: Any) -> dict[str, Any] | None:
    """OpenAI's Responses API has items without a role: thinking, tool calls and their output."""
    if not isinstance(item, dict):
        return None
    kind = str(item.get("type"))
    if kind == "reasoning":
        thinking = _text_of({"content": item.get("content") or item.get("summary")})
        return {"role": "assistant", "reasoning_content": thinking} if thinking else {}
    if kind.endswith(("_call", "_call_output")):
        return {"role": "tool", "content": item}
    return item if "role" in item else None


def _content(turn: dict[str, Any]) -> str:
    return said(turn, _text_of(turn)).text


def _text_of(turn: dict[str, Any]) -> str:
    content = turn.get("content")
    parts = content if isinstance(content, list) else [content]
    pieces = (part.get("text", part) if isinstance(part, dict) else part for part in parts)
    return "".join(text(piece) or "" for piece in pieces)
