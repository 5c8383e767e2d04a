"""Python values, as a parser gives them, to the arrays and strings of a column."""

from __future__ import annotations

import contextlib
import json
import math
import re
import reprlib
import struct
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from rlhf_kernels._rollouts.chunk import Place, RolloutError
from rlhf_kernels._rollouts.names import PER_TOKEN, Plan
from rlhf_kernels.ragged import Ragged

_VERL_RESPONSE_SUFFIX = re.compile(r"_\d+_\d+\Z")


def build_column(name: str, plan: Plan, cells: Callable[[str], list[Any]], place: Place) -> Any:
    """Convert the column `name`, where `cells(key)` gives the values under one of its keys."""

    def converted(convert: Callable[[Any], Any], key: str) -> list[Any]:
        result: list[Any] = []
        try:
            for cell in cells(key):
                result.append(convert(cell))
        except (ValueError, RecursionError) as error:
            cause = "is nested too deeply" if isinstance(error, RecursionError) else error
            raise RolloutError(f"{place(len(result))}: {name} {cause}") from None
        return result

    keys = plan.keys[name]
    if name == "reward":
        parts = np.array([converted(_reward, key) for key in keys], np.float64)
        if len(keys) == 1:
            return parts[0]
        # A reward function may pass on a response; the reward is missing only if all do.
        return np.where(np.isnan(parts).all(0), np.nan, np.nansum(parts, 0))
    if name == "step":
        return np.array(converted(_step, keys[0]), np.int64)
    if name in PER_TOKEN:
        rows = converted(_packed, keys[0])
        values = np.frombuffer(bytearray().join(rows), np.float64)
        return Ragged.from_lengths(values, [len(row) // values.itemsize for row in rows])
    if name == "prompt_id":
        return converted(_verl_prompt if plan.verl_uid else _label, keys[0])
    return converted({"prompt": _prompt, "response": _response}.get(name, _text), keys[0])


def to_number(cell: Any) -> float:
    """A number, also one written as a string. Null and the empty string are NaN."""
    if cell is None or (isinstance(cell, str) and not cell.strip()):
        return math.nan
    # float() would read "1_0" as 10.
    if isinstance(cell, (int, float, Decimal)) or (isinstance(cell, str) and "_" not in cell):
        with contextlib.suppress(ValueError, OverflowError):
            return float(cell)
    raise ValueError(f"must be a number, got {reprlib.repr(cell)}")


def _reward(cell: Any) -> float:
    reward = cell if type(cell) is float else to_number(cell)
    if math.isinf(reward):
        raise ValueError(f"must be finite, got {reward}")
    return reward


def _step(cell: Any) -> int:
    step = to_number(cell)
    if not (step.is_integer() and abs(step) < 2**53):
        raise ValueError(f"must be a whole number below 2**53, got {reprlib.repr(cell)}")
    return int(step)


def _packed(cell: Any) -> bytes:
    """One row as float64 bytes; struct does that several times as fast as NumPy."""
    if isinstance(cell, str):  # a list that went through a spreadsheet
        with contextlib.suppress(ValueError):
            cell = json.loads(cell)
    if not isinstance(cell, list):
        raise ValueError(f"must be a list of numbers, got {reprlib.repr(cell)}")
    layout = f"{len(cell)}d"
    try:
        return struct.pack(layout, *cell)
    except (struct.error, OverflowError):
        return struct.pack(layout, *_token_numbers(cell))


def _token_numbers(cell: Sequence[Any]) -> Iterable[float]:
    for index, token in enumerate(cell):
        try:
            yield to_number(token)
        except ValueError as error:
            raise ValueError(f"at token {index} {error}") from None


def _text(cell: Any) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        return cell.decode()
    if isinstance(cell, float) and math.isnan(cell):  # pandas' missing value
        return None
    if isinstance(cell, (list, dict, bool)):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return str(cell)


def _label(cell: Any) -> str | None:
    return _text(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _verl_prompt(cell: Any) -> str | None:
    uid = _label(cell)
    return uid and _VERL_RESPONSE_SUFFIX.sub("", uid)


def _prompt(cell: Any) -> str | None:
    if not _is_chat(cell):
        return _text(cell)
    return "\n".join(f"{turn['role']}: {_content(turn)}" for turn in cell)


def _response(cell: Any) -> str | None:
    if not _is_chat(cell):
        return _text(cell)
    # What a tool replied is not the policy's text, and must not be graded.
    return "\n".join(_content(turn) for turn in cell if turn["role"] == "assistant")


def _is_chat(cell: Any) -> bool:
    return isinstance(cell, list) and all(isinstance(t, dict) and "role" in t for t in cell)


def _content(turn: dict[str, Any]) -> str:
    content = turn.get("content")
    parts = content if isinstance(content, list) else [content]
    texts = (part.get("text", part) if isinstance(part, dict) else part for part in parts)
    return "".join(_text(text) or "" for text in texts)
