"""Copies a list of rows end to end, in a type of the caller's choice."""

from __future__ import annotations

from typing import Any

import numpy as np

from rlhf_kernels import _core
from rlhf_kernels._export.dense import as_real_array
from rlhf_kernels._export.plain import Exporter
from rlhf_kernels._export.rows import listed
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
