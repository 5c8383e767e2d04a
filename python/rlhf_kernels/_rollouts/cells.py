"""Python values, as a parser gives them, to the arrays and strings of a column."""

from __future__ import annotations

import contextlib
import json
import math
import reprlib
import struct
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from rlhf_kernels._rollouts import texts
from rlhf_kernels._rollouts.chunk import Place, RolloutError
from rlhf_kernels._rollouts.names import PER_TOKEN, UID, Plan
from rlhf_kernels.ragged import Ragged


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

    keys = plan[name]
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
        return converted(texts.verl_prompt if UID in plan else texts.label, keys[0])
    readers = {"prompt": texts.prompt, "response": texts.response}
    return converted(readers.get(name, texts.text), keys[0])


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
