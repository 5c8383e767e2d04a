"""Rows of different lengths, packed end to end."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rlhf_kernels import _core, _inputs
from rlhf_kernels._typing import Array


class Ragged:
    """Per-token data without padding: row i is `values[offsets[i]:offsets[i + 1]]`.

    Args:
        values: A 1-D NumPy array or CPU tensor. It is kept, not copied.
        offsets: B + 1 integers that start at 0, never decrease and end at `len(values)`. They are
            copied, so changing them afterwards changes nothing.

    Examples:
        >>> rows = Ragged([1.0, 2.0, 3.0], [0, 2, 2, 3])
        >>> rows.tolist(), rows.lengths.tolist()
        ([[1.0, 2.0], [], [3.0]], [2, 0, 1])
    """

    __slots__ = ("_bounds", "_offsets", "_values")
    _values: Array
    _bounds: object  # the extension's own checked copy of the offsets
    _offsets: NDArray[np.int64] | None

    def __init__(self, values: ArrayLike, offsets: ArrayLike) -> None:
        self._values = _flat(values)
        self._bounds = _core.make_offsets(offsets, False, len(self._values))
        self._offsets = None

    @classmethod
    def _wrap(cls, values: Array, bounds: object) -> Ragged:
        self = cls.__new__(cls)
        self._values, self._bounds, self._offsets = values, bounds, None
        return self

    @classmethod
    def from_lengths(cls, values: ArrayLike, lengths: ArrayLike) -> Ragged:
        """Cut `values` into rows of the given lengths, without copying it."""
        flat = _flat(values)
        return cls._wrap(flat, _core.make_offsets(lengths, True, len(flat)))

    @classmethod
    def from_lists(cls, rows: Sequence[ArrayLike]) -> Ragged:
        """Copy a list of lists, or of 1-D arrays or tensors. Tensors keep their graph."""
        if not isinstance(rows, (list, tuple)) or not any(map(_inputs.requires_grad, rows)):
            return _core.pack_rows(rows)
        import torch

        # Packing checks the rows and settles their type; then the tracked ones are put back.
        given: Sequence[Any] = rows
        packed = _core.pack_rows([row.detach() if _inputs.is_tensor(row) else row for row in given])
        parts = [
            row.to(packed.values.dtype) if _inputs.requires_grad(row) else packed[index]
            for index, row in enumerate(given)
        ]
        return cls._wrap(torch.cat(parts), packed._bounds)

    @classmethod
    def from_padded(cls, array: ArrayLike, mask: ArrayLike) -> Ragged:
        """Copy the entries of a `[B, T]` array where `mask` is 1. A tensor keeps its graph."""
        if mask is None:
            raise TypeError("mask must be a [B, T] array with 1 where a token counts, got None")
        data, keep = _inputs.as_array(array, "array"), _inputs.as_array(mask, "mask")
        if data.ndim != 2 or data.shape != keep.shape:
            raise ValueError(
                "array and mask must have one shape [B, T], "
                f"got {list(data.shape)} and {list(keep.shape)}"
            )
        lengths = _core.sequence_lengths(keep, keep)
        keep = np.asarray(keep != 0)
        return cls.from_lengths(data[_like(keep, data)], lengths)

    @classmethod
    def from_arrow(cls, list_array: Any) -> Ragged:
        """View a pyarrow list array of numbers. Only a column of several chunks is copied."""
        if not hasattr(getattr(list_array, "type", None), "value_field"):
            came = getattr(list_array, "type", type(list_array).__name__)
            raise TypeError(f"expected a pyarrow list array, got {came}")
        if hasattr(list_array, "chunks"):
            whole = list_array.num_chunks == 1
            list_array = list_array.chunk(0) if whole else list_array.combine_chunks()
        if list_array.null_count:
            row = list_array.is_null().index(True).as_py()
            raise ValueError(f"list_array is null at response {row}")
        # A null token becomes NaN, which the kernels refuse unless it is masked.
        values = list_array.flatten().to_numpy(zero_copy_only=False)
        if len(values) == 0 and values.dtype == object:
            values = np.empty(0)
        return cls.from_lengths(values, list_array.value_lengths().to_numpy())

    @classmethod
    def from_nested(cls, jagged_tensor: Any) -> Ragged:
        """View a nested tensor of layout `torch.jagged`, keeping its graph."""
        if not _inputs.is_tensor(jagged_tensor) or str(jagged_tensor.layout) != "torch.jagged":
            came = getattr(jagged_tensor, "layout", type(jagged_tensor).__name__)
            raise TypeError(f"expected a nested tensor with layout=torch.jagged, got {came}")
        if jagged_tensor.lengths() is not None:  # it has gaps between its rows
            jagged_tensor = jagged_tensor.contiguous()
        return cls(jagged_tensor.values(), jagged_tensor.offsets())

    @property
    def values(self) -> Array:
        """All tokens, row after row."""
        return self._values

    @property
    def offsets(self) -> NDArray[np.int64]:
        """Where each row starts, then where the last one ends; read-only."""
        if self._offsets is None:
            self._offsets = _core.copy_offsets(self._bounds)
            self._offsets.flags.writeable = False
        return self._offsets

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The number of tokens in each row."""
        return np.diff(self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Array:
        """A view of one row."""
        row = operator.index(index)
        if not -len(self) <= row < len(self):
            raise IndexError(f"row {row} is out of range for {len(self)} rows")
        start, end = self.offsets[row % len(self) :][:2].tolist()
        return self._values[start:end]

    def tolist(self) -> list[list[float]]:
        """The rows as lists of Python numbers."""
        values = self._values.tolist()
        return [values[start:end] for start, end in itertools.pairwise(self.offsets.tolist())]

    def to_padded(self, fill: float = 0.0) -> tuple[Array, Array]:
        """Return a right-padded `[B, T]` copy and its boolean mask. A tensor keeps its graph."""
        lengths, values = self.lengths, self._values
        if not float(fill).is_integer() and (
            "int" in str(values.dtype) or "bool" in str(values.dtype)
        ):
            raise ValueError(f"fill must be a whole number for {values.dtype} values, got {fill}")
        mask = np.arange(lengths.max(initial=0)) < lengths[:, None]
        if _inputs.is_tensor(values):
            padded = values.new_full(mask.shape, fill)
        else:
            padded = np.full(mask.shape, fill, dtype=values.dtype)
        mask = _like(mask, values)
        padded[mask] = values
        return padded, mask

    def __reduce__(self) -> tuple[type[Ragged], tuple[Array, NDArray[np.int64]]]:
        return Ragged, (self._values, self.offsets)

    def __repr__(self) -> str:
        return f"Ragged({len(self)} rows, {len(self._values)} tokens, {self._values.dtype})"


def _flat(values: Any) -> Array:
    array = _inputs.as_array(values, "values")
    if array.ndim != 1:
        raise ValueError(f"values must be 1-D, got shape {list(array.shape)}")
    if isinstance(array, np.ndarray) and not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise TypeError(f"values must hold real numbers, got {array.dtype}")
    return array


def _like(array: NDArray[Any], model: Array) -> Array:
    return _inputs.to_tensor(array) if _inputs.is_tensor(model) else array


def values_of(data: Any) -> Any:
    """The array inside a Ragged; anything else as it is."""
    return data._values if isinstance(data, Ragged) else data


def with_values(data: Any, values: Any) -> Any:
    """The inverse of `values_of`: `values` in the layout of `data`."""
    return Ragged._wrap(values, data._bounds) if isinstance(data, Ragged) else values


_core.connect(Ragged, _inputs.export_array, _inputs.refuse_gradient, _inputs.to_tensor)
