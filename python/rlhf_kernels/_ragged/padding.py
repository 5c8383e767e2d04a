"""Copies between the padded and the packed layout, which keep any type's bits."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels import _core
from rlhf_kernels._torch import memory, tensors


def unpad(selection: _core.Selection, padded: Any) -> Any:
    """The selected tokens, end to end."""
    if tensors.is_off_cpu(padded):
        return padded[tensors.like(mask_of(selection), padded)]

    def copy(source: NDArray[Any]) -> NDArray[Any]:
        selection.move(source, packed := np.empty(selection.tokens, source.dtype))
        return packed

    return memory.copy_bits(padded, copy, lambda grad: pad(selection, grad))


def pad(selection: _core.Selection, packed: Any, fill: float = 0) -> Any:
    """The inverse, with `fill` in the other places."""
    if tensors.is_off_cpu(packed):
        padded = packed.new_full(selection.shape, fill)
        padded[tensors.like(mask_of(selection), packed)] = packed
        return padded

    def copy(source: NDArray[Any]) -> NDArray[Any]:
        if any((bits := memory.to_bits(tensors.full((1,), fill, packed))).tobytes()):
            padded = np.full(selection.shape, bits, source.dtype)
        else:  # pages that hold only padding are then never touched
            padded = np.zeros(selection.shape, source.dtype)
        selection.move(source, padded)
        return padded

    return memory.copy_bits(packed, copy, lambda grad: unpad(selection, grad))


def mask_of(selection: _core.Selection) -> NDArray[np.bool_]:
    mask: NDArray[np.bool_] = pad(selection, np.ones(selection.tokens, bool))
    return mask


def check_fill(fill: float, values: Any) -> None:
    """Raise if the type of `values` would wrap `fill`, cut it to an integer or make it infinite."""
    is_finite = isinstance(fill, int) or math.isfinite(fill)  # an int may be too large for a float
    try:
        with np.errstate(all="ignore"):
            stored = tensors.full((), fill, values).item()
        fits = stored == fill if tensors.is_integral(values) else math.isfinite(stored) == is_finite
    except (OverflowError, RuntimeError):
        fits = False
    if not fits:
        kind = "whole number" if tensors.is_integral(values) else "number"
        raise ValueError(f"fill must be a {kind} that fits the {values.dtype} values, got {fill}")
