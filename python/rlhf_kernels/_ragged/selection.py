"""Which rows and tokens of a Ragged an index stands for, and their copy."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels import _core
from rlhf_kernels._export.containers import as_numpy
from rlhf_kernels._torch import memory, tensors


def split_index(index: Any) -> tuple[Any, slice | None]:
    """The index of the rows, and the slice of their tokens if there is one."""
    if not isinstance(index, tuple):
        return index, None
    if len(index) != 2 or not isinstance(index[1], slice):
        came = ", ".join(type(part).__name__ for part in index)
        raise TypeError(
            f"a Ragged's index of two parts must be rows and a slice, as in r[:, 1:], got ({came})"
        )
    try:
        index[1].indices(0)
    except TypeError:
        raise TypeError(f"a slice of tokens must be of integers or None, got {index[1]}") from None
    return index


def slice_rows(
    tokens: slice, lengths: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64], int]:
    """What `row[tokens]` is in rows of these lengths: its first position, its length, its step."""
    reach = int(lengths.max(initial=0)) + 1  # a larger number means the same, and might overflow

    def within_reach(number: Any) -> int:
        return max(-reach, min(operator.index(number), reach))

    step = 1 if tokens.step is None else within_reach(tokens.step)
    low, high = (0, lengths) if step > 0 else (-1, lengths - 1)

    def position(given: Any, default: int) -> Any:
        at = default if given is None else within_reach(given)
        return np.clip(at + lengths * (at < 0), low, high)

    first, last = (-reach, reach) if step > 0 else (reach, -reach)
    start, stop = position(tokens.start, first), position(tokens.stop, last)
    return start, np.maximum(-((start - stop) // step), 0), step


def read_index(index: Any, count: int) -> int | range | NDArray[np.int64]:
    """One row, a range of rows with step 1, or any rows; all counted from the start."""
    if isinstance(index, slice):
        rows = range(count)[index]
        return rows if rows.step == 1 else np.arange(rows.start, rows.stop, rows.step)
    if hasattr(index, "__index__") and getattr(index, "ndim", 0) == 0:
        row = operator.index(index)
        if not -count <= row < count:
            raise _out_of_range(row, count)
        return row % count
    # Elsewhere a tuple is an index for each axis, and a Ragged of bools would pick tokens.
    if isinstance(index, (tuple, _core.Packed)):
        raise _not_rows(type(index).__name__)
    if tensors.is_tensor(index):
        index = memory.to_numpy(index, "the index")
    elif tensors.tensors_in(index):
        index = [item.tolist() if tensors.is_tensor(item) else item for item in index]
    return _listed_rows(as_numpy(index, "the index"), count, type(index).__name__)


def _listed_rows(index: NDArray[Any], count: int, kind: str) -> NDArray[np.int64]:
    if index.ndim != 1:
        raise _not_rows(f"shape {list(index.shape)}" if index.ndim else kind)
    if index.dtype == bool:
        if len(index) != count:
            raise IndexError(f"the index has {len(index)} bools, but there are {count} rows")
        return np.flatnonzero(index)
    if index.dtype.kind not in "iu" and len(index):
        raise _not_rows(str(index.dtype))
    if len(index) and not -count <= int(index.min()) <= int(index.max()) < count:
        raise _out_of_range(next(r for r in index.tolist() if not -count <= r < count), count)
    rows = index.astype(np.int64)
    rows[rows < 0] += count
    return rows


def _out_of_range(row: int, count: int) -> IndexError:
    return IndexError(f"row {row} is out of range for {count} rows")


def _not_rows(came: str) -> TypeError:
    return TypeError(
        f"a Ragged's index must be an integer, a slice, or 1-D integers or bools, got {came}"
    )


def gather(values: Any, starts: NDArray[np.int64], step: int, bounds: object) -> Any:
    """Copy rows of packed `values` to `bounds`. They begin at `starts`, and go by `step`."""
    size = len(values)

    def positions(model: Any) -> Any:
        offsets = _core.copy_offsets(bounds)
        places = np.repeat(starts - step * offsets[:-1], np.diff(offsets))
        places += np.arange(0, step * len(places), step)
        return tensors.like(places, model)

    def add_back(grad: Any) -> Any:
        terms = tensors.for_summing(grad) if len(np.unique(starts)) < len(starts) else grad
        return terms.new_zeros(size).index_add(0, positions(grad), terms).to(grad.dtype)

    if tensors.is_off_cpu(values):
        return values.index_select(0, positions(values))
    return memory.copy_bits(
        values,
        lambda bits: _core.copy_rows(np.ascontiguousarray(bits), starts, step, bounds),
        add_back,
    )
