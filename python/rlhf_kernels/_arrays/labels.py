"""Group labels, in the forms that the extension takes."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._arrays import tensors
from rlhf_kernels._arrays.dense import as_numpy
from rlhf_kernels._arrays.options import integer


def labels_are_tensors(groups: Any) -> bool:
    return tensors.is_tensor(groups[0] if isinstance(groups, (list, tuple)) and groups else groups)


def labels(groups: Any) -> int | NDArray[Any] | tuple[object, ...]:
    """Return `groups` as a size, a 1-D array of fixed-width items, or a tuple."""
    if isinstance(groups, (list, tuple)):
        return tuple(groups)
    if tensors.is_tensor(groups):
        tensors.check(groups, "groups")
        if groups.is_floating_point() and groups.numel():  # torch.tensor([]) is float32
            raise TypeError(f"groups must be integers or strings, got {groups.dtype}")
        groups = tensors.to_numpy(groups) if groups.numel() else np.empty(groups.shape, int)
    array = as_numpy(groups, "groups")
    if array.ndim == 0:
        return integer("groups", array.item(), 1, sys.maxsize)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"groups must be one label a response, got shape {list(array.shape)}")
    return array if array.dtype.kind in "biuUS" else tuple(array.tolist())
