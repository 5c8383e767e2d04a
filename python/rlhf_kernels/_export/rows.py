"""Sequences of rows that are neither lists nor arrays, such as a column of a `datasets` table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rlhf_kernels import _core

_NOT_ROWS = (str, bytes, memoryview, Mapping, _core.Packed)


def is_rows(value: Any) -> bool:
    """Whether it is a sequence of rows, of any lengths, and not an array."""
    if hasattr(value, "__array__") or not hasattr(value, "__len__"):
        return False
    if isinstance(value, _NOT_ROWS) or not hasattr(value, "__getitem__"):
        return False
    first = next(iter(value), None)
    return isinstance(first, (list, tuple)) or getattr(first, "ndim", 0) > 0


def listed(value: Any) -> Any:
    """A sequence of rows as a list; anything else as it is."""
    return list(value) if not isinstance(value, (list, tuple)) and is_rows(value) else value
