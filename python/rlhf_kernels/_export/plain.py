"""Turns an argument into plain data, which the extension reads by itself.

Plain are NumPy arrays and DLPack capsules that can be read in place, a Ragged of either, lists of
them or of numbers, floats and None. `_core.is_plain` is the judge.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from rlhf_kernels import _core
from rlhf_kernels._export.containers import (
    as_array,
    as_real_array,
    native_copy,
    values_of,
    with_values,
)
from rlhf_kernels._torch import memory, tensors
from rlhf_kernels._torch.place import Place

_LIST_DEPTH = 2  # rows, then tokens


class Exporter:
    """Exports the arguments of one call, and notes in `place` where its tensors were.

    Args:
        differentiable: The arguments whose gradient the caller expects. None goes back to the
            items of a list, so one of these must not hold tensors that require grad.
    """

    __slots__ = ("_differentiable", "_has_read_tensor", "place")

    def __init__(self, differentiable: Collection[str] = (), place: Place | None = None) -> None:
        self._differentiable = differentiable
        self._has_read_tensor = False
        self.place = place or Place()

    def data(self, value: Any, name: str) -> Any:
        """Export an argument of any layout."""
        if value is None:
            return None
        if tensors.is_tensor(value):
            return self._tensor(value, name)
        if _core.is_plain(name, value):
            return value
        if isinstance(value, (list, tuple)):
            return self._tensor_rows(value, name) or self._items(value, name, _LIST_DEPTH)
        if isinstance(value, _core.Packed):
            return with_values(value, self.array(values_of(value), name))
        array = as_array(value, name)
        if array.dtype != object or array.ndim == 0:
            return self.array(value if array.ndim == 0 else array, name)
        # Data frames keep their rows, and numbers among Nones, in arrays of objects.
        items = self.data(array.tolist(), name)
        if array.ndim != 2 or not items:
            return items
        return _core.pack_rows(name, items)[0].reshape(array.shape)

    def array(self, value: Any, name: str) -> Any:
        """Export something rectangular, as an array or a capsule."""
        if tensors.is_tensor(value):
            return self._tensor(value, name)
        array = as_real_array(value, name)
        if not isinstance(array, np.ndarray):
            return self._tensor(array, name)
        return array if _core.is_plain(name, array) else native_copy(array)

    def _meet(self, tensor: Any, name: str) -> None:
        if not self._has_read_tensor:
            memory.refuse_tracing()
            self._has_read_tensor = True
        self.place.meet(tensor, name)

    def _tensor(self, tensor: Any, name: str) -> object:
        self._meet(tensor, name)
        if not tensor.is_cpu:  # here, so that a second try needs no second transfer
            tensor = tensor.detach().cpu()
        for copy in (False, True):
            capsule = memory.to_capsule(tensor, name, copy=copy)
            if _core.is_plain(name, capsule):
                return capsule
        raise TypeError(f"{name} must hold real numbers in memory, got {tensor.dtype}")

    def _tensor_rows(self, rows: Any, name: str) -> object | None:
        if not (rows and tensors.is_tensor(rows[0]) and rows[0].ndim == 1):
            return None
        self._meet(rows[0], name)
        return memory.view_rows(tuple(rows), name, keeps_graph=name in self._differentiable)

    def _items(self, items: Any, name: str, depth: int) -> list[Any]:
        """What is neither a list nor an array stays, for the extension to read or to refuse."""
        exported = []
        for item in tuple(items):
            if isinstance(item, (list, tuple)):
                if depth > 1 and not _core.is_plain(name, item):
                    item = self._items(item, name, depth - 1)
            elif hasattr(item, "ndim") and not isinstance(item, (float, str)):
                if name in self._differentiable:
                    tensors.refuse_gradient(item, name)
                item = self.array(item, name)
            exported.append(item)
        return exported
