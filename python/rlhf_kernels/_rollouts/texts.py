"""Cells that become text: labels, answers, and conversations."""

from __future__ import annotations

import json
import math
import re
from typing import Any

VERL_UID = re.compile(r"(?P<prompt>.*)_(?P<session>\d{1,9})_(?P<output>\d{1,9})", re.ASCII)


class Structured(str):
    """A list or an object, kept as its JSON. It can be shown or grouped by, but not graded."""

    __slots__ = ()


class Rebuilt(str):
    """A response whose thinking was put back: it has its `<think>` even if the prompt had one."""

    __slots__ = ()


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
    # What a tool replied is not the policy's text, and must not be graded.
    own = [_content(turn) for turn in turns if turn["role"] == "assistant"]
    joined = "\n".join(own)
    return Rebuilt(joined) if own and isinstance(own[0], Rebuilt) else joined


def conversation(cell: Any) -> list[dict[str, Any]] | None:
    """The cell's messages, if it is one message or a list of them."""
    turns = cell if isinstance(cell, list) else [cell]
    return turns if all(isinstance(turn, dict) and "role" in turn for turn in turns) else None


def _content(turn: dict[str, Any]) -> str:
    content = turn.get("content")
    parts = content if isinstance(content, list) else [content]
    pieces = (part.get("text", part) if isinstance(part, dict) else part for part in parts)
    said = "".join(text(piece) or "" for piece in pieces)
    # A chat template's parser takes the thinking out of the content.
    thinking = turn.get("reasoning_content") or turn.get("thinking")
    if thinking and isinstance(thinking, str) and "</think>" not in said:
        return Rebuilt(f"<think>{thinking}</think>{said}")
    return said
