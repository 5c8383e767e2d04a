"""A column of texts or of reference answers, as a list."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from rlhf_kernels._torch import tensors


def one_per_response(name: str, values: Iterable[object]) -> list[object]:
    if isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Iterable):
        raise TypeError(
            f"{name} must be a sequence, one entry per response, got {type(values).__name__}"
        )
    column: Any = values
    if tensors.is_tensor(column):
        array = tensors.to_numpy(column, name)
        return list(array if array.dtype.kind == "f" else array.tolist())
    # Widened to a Python float, the float32 0.1 would no longer be one tenth.
    if hasattr(column, "__array__") and (array := np.asarray(column)).dtype in ("f2", "f4"):
        return list(array)
    return list(column.to_pylist() if hasattr(column, "to_pylist") else column)
