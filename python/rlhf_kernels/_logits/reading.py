"""Checks the arguments of a call over logits, and reads those that are per position."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels import _core
from rlhf_kernels._export.containers import as_real_array, native_copy
from rlhf_kernels._logits.grid import Grid, place_of
from rlhf_kernels._logits.head import Head
from rlhf_kernels._torch import memory, tensors


def rectangular(value: Any, name: str) -> Any:
    """Here nested lists are arrays of any rank, and not rows of different lengths."""
    if isinstance(value, (list, tuple)):
        tensors.refuse_gradient(value, name)
    array = as_real_array(value, name)
    if tensors.is_tensor(array) or (array.dtype.isnative and array.itemsize <= 8):
        return array
    return native_copy(array)


def parts_of(value: Any, name: str) -> dict[str, Any]:
    """The arrays behind an argument of logits, by the names that messages give them."""
    if not isinstance(value, Head):
        return {name: rectangular(value, name)}
    given = {"hidden": value.hidden, "weight": value.weight, "bias": value.bias}
    if value.bias is None:
        del given["bias"]
    return {f"{name}.{part}": rectangular(x, f"{name}.{part}") for part, x in given.items()}


def shape_of(parts: dict[str, Any], name: str) -> tuple[int, ...]:
    """That of the logits which the parts stand for."""
    shapes = [list(part.shape) for part in parts.values()]
    if name in parts:
        if not shapes[0] or not shapes[0][-1]:
            raise ValueError(f"{name} must have shape [..., V] with V >= 1, got {shapes[0]}")
        return tuple(shapes[0])
    hidden, weight, *bias = shapes
    if not hidden or not hidden[-1]:
        raise ValueError(f"{name}.hidden must have shape [..., H] with H >= 1, got {hidden}")
    if weight[1:] != hidden[-1:] or not weight[0]:
        raise ValueError(
            f"{name}.weight must have shape [V, {hidden[-1]}] with V >= 1, to match "
            f"{name}.hidden {hidden}, got {weight}"
        )
    if bias and bias[0] != weight[:1]:
        raise ValueError(
            f"{name}.bias must have shape {weight[:1]} to match {name}.weight {weight}, "
            f"got {bias[0]}"
        )
    return (*hidden[:-1], weight[0])


def common_device(parts: dict[str, Any]) -> Any:
    """None for the CPU."""
    devices = {name: x.device if tensors.is_off_cpu(x) else None for name, x in parts.items()}
    (first, device), *others = devices.items()
    for name, other in others:
        if other != device:
            raise TypeError(
                f"{name} is on {other or 'cpu'}, but {first} is on {device or 'cpu'}: move one "
                "of them, since logits and heads are too large to copy"
            )
    return device


def read_mask(mask: Any, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    entries = memory.to_numpy(mask, "mask")
    if entries.shape != shape[:-1]:
        raise _misfit("mask", str(list(shape[:-1])), entries, shape)
    valid = np.asarray(entries == 1, order="C")
    if (wrong := np.flatnonzero(entries != valid)).size:
        entry, place = float(entries.flat[wrong[0]]), place_of(wrong[0], entries.shape)
        raise _core.BadValueError(f"mask must be 0 or 1, got {entry!r}{place}")
    return valid


def read_ids(ids: Any, name: str, grid: Grid, *, may_be_single: bool) -> NDArray[np.int64]:
    """At the valid positions: one id for each, or a row of them that is padded with -1."""
    entries, positions = memory.to_numpy(ids, name), list(grid.positions)
    is_single = may_be_single and entries.shape == grid.positions
    if not is_single and (not entries.ndim or entries.shape[:-1] != grid.positions):
        several = f"[{', '.join(map(str, [*positions, 'K']))}]"
        expected = f"{positions} or {several}" if may_be_single else several
        raise _misfit(name, expected, entries, (*positions, grid.vocabulary))
    if entries.size and entries.dtype.kind not in "biu":
        raise TypeError(f"{name} must be integers, got floats")
    entries, low = grid.gather(entries), 0 if is_single else -1
    if entries.size and not low <= int(entries.min()) <= int(entries.max()) < grid.vocabulary:
        exact = entries.astype(np.float64)
        at = tuple(np.argwhere((exact < low) | (exact >= grid.vocabulary))[0])
        raise _core.BadValueError(
            f"{name} must be from {low} to {grid.vocabulary - 1}, got {int(entries[at])}"
            f"{grid.place(at[0])}; use mask= for padding"
        )
    return entries.astype(np.int64, copy=False)


def _misfit(name: str, expected: str, found: Any, shape: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"{name} must have shape {expected} to match logits {list(shape)}, got {list(found.shape)}"
    )
