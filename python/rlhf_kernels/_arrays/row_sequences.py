"""Sequences of rows that are neither lists nor arrays, such as a column of a `datasets` table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from rlhf_kernels._arrays.dense import as_numpy
from rlhf_kernels._arrays.tensors import is_tensor
from rlhf_kernels._core import Packed

_NOT_OTHER = (type(None), float, list, tuple, Packed, str, bytes, memoryview, Mapping)


def is_other_sequence(value: Any) -> bool:
    return (
        not hasattr(value, "__array__")
        and not isinstance(value, _NOT_OTHER)
        and hasattr(value, "__getitem__")
        and _starts_with_row(value)
    )


def as_lists(data: dict[str, Any]) -> dict[str, Any]:
    """Return a call's arguments with each such sequence as a list of rows.

    To NumPy, a sequence of equal rows is a padded array. It stays one unless the call is ragged,
    and with rows of one number it is always per response.
    """
    lists = {name: list(value) for name, value in data.items() if is_other_sequence(value)}
    if not lists:
        return data
    arrays = {name: _as_rectangle(rows, name) for name, rows in lists.items()}
    is_ragged = any(array is None for array in arrays.values()) or any(
        _is_ragged(value, name) for name, value in data.items() if name not in lists
    )
    return data | {
        name: lists[name] if array is None or (is_ragged and array.shape[1] != 1) else array
        for name, array in arrays.items()
    }


def _as_rectangle(rows: list[Any], name: str) -> NDArray[Any] | None:
    length = len(rows[0])
    try:
        return as_numpy(rows, name) if all(len(row) == length for row in rows) else None
    except TypeError:  # a row without a length, or tensors that NumPy cannot hold
        return None


def _is_ragged(value: Any, name: str) -> bool:
    if hasattr(value, "__array__") and not is_tensor(value):  # perhaps a data frame's column
        array = as_numpy(value, name)
        return array.dtype == object and array.ndim == 1 and _starts_with_row(array)
    return isinstance(value, Packed) or (
        isinstance(value, (list, tuple)) and _starts_with_row(value)
    )


def _starts_with_row(value: Any) -> bool:
    first = next(iter(value), None) if hasattr(value, "__len__") else None
    return isinstance(first, (list, tuple)) or getattr(first, "ndim", 0) > 0
