"""Containers of rows that are neither lists nor arrays: a Ragged, or a column of a table."""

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


def values_of(data: Any) -> Any:
    """The array inside a Ragged; anything else as it is."""
    return data._values if isinstance(data, _core.Packed) else data


def with_values(data: Any, values: Any) -> Any:
    """The inverse of `values_of`: `values` in the layout of `data`."""
    rows: Any = data
    return rows._with_values(values) if isinstance(data, _core.Packed) else values
