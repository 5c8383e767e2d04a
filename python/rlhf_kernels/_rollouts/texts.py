"""Cells that become text: labels, answers, and conversations."""

from __future__ import annotations

import json
import math
import re
from typing import Any

from rlhf_kernels._grading.conversations import Turn, last_turn, said

VERL_UID = re.compile(r"(?P<prompt>.*)_(?P<session>\d{1,9})_(?P<output>\d{1,9})", re.ASCII)


class Structured(str):
    """A list or an object, kept as its JSON. It can be shown or grouped by."""

    __slots__ = ()


class Rebuilt(str):
    """A response that was put together from messages. Only its `last` turn is graded."""

    last: Turn

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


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


def verl_prompt(cell: Any) -> str | None:
    uid = label(cell)
    parts = VERL_UID.fullmatch(uid or "")
    return parts["prompt"] if parts else uid


def prompt(cell: Any) -> str | None:
    turns = conversation(cell)
    if turns is None:
        return text(cell)
    return "\n".join(f"{turn['role']}: {_content(turn)}" for turn in turns)


def response(cell: Any) -> str | None:
    turns = conversation(cell)
    if turns is None:
        return text(cell)
    own = [{**turn, "content": _text_of(turn)} for turn in turns if turn["role"] == "assistant"]
    joined = Rebuilt("\n".join(map(_content, own)))
    joined.last = last_turn(own)
    return joined


def reference(cell: str) -> str | list[str | None] | None:
    """A ground truth as `grade` takes it: text, or a list of alternatives. None for an object."""
    if not isinstance(cell, Structured):
        return cell
    options = json.loads(cell)
    is_flat = isinstance(options, list) and not any(isinstance(x, (list, dict)) for x in options)
    return list(map(text, options)) if is_flat else None


def conversation(cell: Any) -> list[dict[str, Any]] | None:
    """The cell's messages, if it is one message or a list of them."""
    turns = cell if isinstance(cell, list) else [cell]
    return turns if all(isinstance(turn, dict) and "role" in turn for turn in turns) else None


def _content(turn: dict[str, Any]) -> str:
    return said(turn, _text_of(turn)).text


def _text_of(turn: dict[str, Any]) -> str:
    content = turn.get("content")
    parts = content if isinstance(content, list) else [content]
    pieces = (part.get("text", part) if isinstance(part, dict) else part for part in parts)
    return "".join(text(piece) or "" for piece in pieces)
