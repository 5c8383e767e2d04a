"""The flat values inside a Ragged, for code that treats it like any other array."""

from __future__ import annotations

from typing import Any

from rlhf_kernels import _core


def values_of(data: Any) -> Any:
    """The array inside a Ragged; anything else as it is."""
    return data._values if isinstance(data, _core.Packed) else data


def with_values(data: Any, values: Any) -> Any:
    """The inverse of `values_of`: `values` in the layout of `data`."""
    rows: Any = data
    return rows._with_values(values) if isinstance(data, _core.Packed) else values
