"""Jagged nested tensors, which a call takes as Ragged and gives back as they came."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rlhf_kernels._torch import jagged
from rlhf_kernels._ragged.ragged import Ragged


def unwrap(data: dict[str, Any]) -> tuple[dict[str, Any], Any]:
    """Return `data` with a Ragged for each jagged tensor, and the first one's offsets, or None."""
    parts = {
        name: jagged.jagged_parts(value, name)
        for name, value in data.items()
        if jagged.is_jagged(value)
    }
    if not parts:
        return data, None
    _, offsets = next(iter(parts.values()))
    return data | {name: Ragged(*both) for name, both in parts.items()}, offsets


def wrap(results: Sequence[Any], offsets: Any) -> Sequence[Any]:
    """The inverse. Results keep the very tensor of offsets, so that torch can combine them."""
    if offsets is None:
        return results
    return [
        jagged.to_jagged(result.values, offsets, result.lengths)
        if isinstance(result, Ragged)
        else result
        for result in results
    ]
