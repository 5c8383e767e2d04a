"""Copies into the packed layout, from lists or from padded arrays, and back to the padded one."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels import _core
from rlhf_kernels._export.containers import as_real_array, listed
from rlhf_kernels._export.plain import Exporter
from rlhf_kernels._torch import memory, tensors

_EXACT = 2**53  # rows are read as floats, which hold the integers below this


def pack(rows: Any) -> tuple[Any, object]:
    """Return the values, as float32 or float64, and the bounds. Tensors keep their graph."""
    rows = listed(rows)
    packed = _core.pack_rows("rows", rows)
    if packed is not NotImplemented:
        return packed
    # Packing checks the rows and settles their type; then those with a graph are put back.
    given = rows
    tracked = isinstance(rows, (list, tuple)) and any(map(tensors.requires_grad, rows))
    if tracked:
        given = [row.detach() if tensors.is_tensor(row) else row for row in given]
    exporter = Exporter(differentiable=["rows"])
    values, bounds = _core.pack_rows("rows", exporter.data(given, "rows"))
    values = exporter.place.put(values)
    return tensors.with_graph(values, rows) if tracked else values, bounds


def convert(values: Any, bounds: object, dtype: Any) -> Any:
    """Packed floats as `dtype`, NumPy's or torch's. An integer or bool type must hold them all."""
    if tensors.is_dtype(dtype):
        values = values if tensors.is_tensor(values) else tensors.from_numpy(values)
    else:
        sample = as_real_array(np.empty(0, dtype), "dtype")
        dtype = tensors.from_array(sample).dtype if tensors.is_tensor(values) else sample.dtype
    with np.errstate(invalid="ignore"):
        converted = values.to(dtype) if tensors.is_tensor(values) else values.astype(dtype)
    as_real_array(converted, "dtype")
    if tensors.is_integral(converted):
        lost = (converted != values) | (abs(values) >= _EXACT)
        for at in np.flatnonzero(memory.to_numpy(lost))[:1]:
            offsets = _core.copy_offsets(bounds)
            row = np.searchsorted(offsets, at, "right") - 1
            raise ValueError(
                f"rows must hold whole numbers that fit {dtype} and are below 2**53, got "
                f"{values[at].item()} at response {row}, token {at - offsets[row]}"
            )
    return converted


def unpad(selection: _core.Selection, padded: Any) -> Any:
    """The selected tokens, end to end."""
    if tensors.is_off_cpu(padded):
        return padded[tensors.like(mask_of(selection), padded)]

    def copy(source: NDArray[Any]) -> NDArray[Any]:
        selection.move(source, packed := _core.empty([selection.tokens], source.dtype))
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
            padded = _core.empty(selection.shape, source.dtype)
            padded[...] = bits
        else:
            padded = _core.zeros(selection.shape, source.dtype)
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
