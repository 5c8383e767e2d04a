"""Arguments with one entry per response that are not numbers: labels, texts and references."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._call.options import integer
from rlhf_kernels._export.containers import as_numpy, listed
from rlhf_kernels._torch import memory, tensors
from rlhf_kernels._torch.place import Place


def place_of_labels(**given: Any) -> Place:
    """Labels are not data to a kernel, but as tensors they still give tensors."""
    place = Place()
    for name, each in given.items():
        first = each[0] if isinstance(each, (list, tuple)) and each else each
        for tensor in tensors.tensors_in(first):
            place.meet(tensor, name)
    return place


def labels(given: Any, name: str) -> int | NDArray[Any] | tuple[object, ...]:
    """Return them as a size, a 1-D array of fixed-width items, or a tuple."""
    if isinstance(given := listed(given), (list, tuple)):
        return tuple(given)
    if tensors.is_tensor(given):
        memory.check(given, name)
        if given.is_floating_point() and given.numel():  # torch.tensor([]) is float32
            raise TypeError(f"{name} must be integers or strings, got {given.dtype}")
        given = memory.to_numpy(given, name) if given.numel() else np.empty(given.shape, int)
    array = as_numpy(given, name)
    if array.ndim == 0:
        return integer(name, array.item(), 1, sys.maxsize)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(
            f"{name} must be one label per response, got shape {list(array.shape)}; "
            "for labels of several parts, pass a list of tuples"
        )
    return array if array.dtype.kind in "biuUS" else tuple(array.tolist())


def one_per_response(name: str, values: Iterable[object]) -> list[object]:
    if isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Iterable):
        raise TypeError(
            f"{name} must be a sequence, one entry per response, got {type(values).__name__}"
        )
    column: Any = values
    if tensors.is_tensor(column):
        array = memory.to_numpy(column, name)
        return list(array if array.dtype.kind == "f" else array.tolist())
    # Widened to a Python float, the float32 0.1 would no longer be one tenth.
    if hasattr(column, "__array__") and (array := np.asarray(column)).dtype in ("f2", "f4"):
        return list(array)
    return list(column.to_pylist() if hasattr(column, "to_pylist") else column)
