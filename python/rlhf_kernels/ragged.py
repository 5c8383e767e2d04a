"""Rows of different lengths, packed end to end."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rlhf_kernels import _core
from rlhf_kernels._arrays import tensors
from rlhf_kernels._arrays.dense import as_array, as_real_array
from rlhf_kernels._arrays.export import Exporter
from rlhf_kernels._arrays.padding import Move, mask_of
from rlhf_kernels._arrays.row_sequences import is_other_sequence

# A NumPy array, a tensor or a Ragged: which one depends on all of a call's arguments together.
Array: TypeAlias = Any


class Ragged(_core.Packed):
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

    __slots__ = ("_offsets",)
    _offsets: NDArray[np.int64] | None

    def __init__(self, values: ArrayLike, offsets: ArrayLike) -> None:
        self._values = _flat(values)
        self._bounds = _core.make_offsets(
            Exporter().array(offsets, "offsets"), False, len(self._values)
        )
        self._offsets = None

    @classmethod
    def _wrap(cls, values: Array, bounds: object) -> Ragged:
        self = cls.__new__(cls)
        self._values, self._bounds, self._offsets = values, bounds, None
        return self

    def _with_values(self, values: Array) -> Ragged:
        return Ragged._wrap(values, self._bounds)

    @classmethod
    def from_lengths(cls, values: ArrayLike, lengths: ArrayLike) -> Ragged:
        """Cut `values` into rows of the given lengths, without copying it."""
        flat = _flat(values)
        bounds = _core.make_offsets(Exporter().array(lengths, "lengths"), True, len(flat))
        return cls._wrap(flat, bounds)

    @classmethod
    def from_lists(cls, rows: Sequence[ArrayLike]) -> Ragged:
        """Copy a list of lists, or of 1-D arrays or tensors. Tensors keep their graph."""
        if is_other_sequence(rows):
            rows = list(rows)
        packed = _core.pack_rows("rows", rows)
        if packed is not NotImplemented:
            return Ragged._wrap(*packed)
        # Packing checks the rows and settles their type; then those with a graph are put back.
        given: Any = rows
        tracked = isinstance(rows, (list, tuple)) and any(map(tensors.requires_grad, rows))
        if tracked:
            given = [row.detach() if tensors.is_tensor(row) else row for row in given]
        exporter = Exporter(differentiable=["rows"])
        values, bounds = _core.pack_rows("rows", exporter.data(given, "rows"))
        if exporter.met_tensor:
            values = tensors.from_numpy(values)
        return Ragged._wrap(tensors.with_graph(values, rows) if tracked else values, bounds)

    @classmethod
    def from_padded(cls, array: ArrayLike, mask: ArrayLike) -> Ragged:
        """Copy the entries of a `[B, T]` array where `mask` is 1. A tensor keeps its graph."""
        if mask is None:
            raise TypeError("mask must be a [B, T] array with 1 where a token counts, got None")
        data, keep = as_real_array(array, "array"), as_array(mask, "mask")
        if data.ndim != 2 or data.shape != keep.shape:
            raise ValueError(
                "array and mask must have one shape [B, T], "
                f"got {list(data.shape)} and {list(keep.shape)}"
            )
        plain = Exporter().data(keep if len(keep) else np.empty(keep.shape, bool), "mask")
        selection = _core.select_by_mask({"like": plain, "mask": plain}, {})
        return cls._wrap(Move(selection, packs=True)(data), selection.bounds)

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
        return cls(*tensors.jagged_parts(jagged_tensor, "jagged_tensor"))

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
        values = self._values
        if not float(fill).is_integer() and (
            "int" in str(values.dtype) or "bool" in str(values.dtype)
        ):
            raise ValueError(f"fill must be a whole number for {values.dtype} values, got {fill}")
        selection = _core.Selection(self._bounds)
        mask = mask_of(selection)
        return Move(selection, packs=False, fill=fill)(values), tensors.like(mask, values)

    def __reduce__(self) -> tuple[type[Ragged], tuple[Array, NDArray[np.int64]]]:
        return Ragged, (self._values, self.offsets)

    def __repr__(self) -> str:
        return f"Ragged({len(self)} rows, {len(self._values)} tokens, {self._values.dtype})"


def _flat(values: Any) -> Array:
    array = as_array(values, "values")
    if array.ndim != 1:
        raise ValueError(f"values must be 1-D, got shape {list(array.shape)}")
    return as_real_array(array, "values") if isinstance(array, np.ndarray) else array
