"""Arithmetic on the tokens of a Ragged. NumPy or torch does it, once the operands are lined up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlhf_kernels import _core
from rlhf_kernels._export.containers import as_real_array, is_rows, values_of
from rlhf_kernels._torch import tensors, ufuncs
from rlhf_kernels._torch.place import together


def apply(ufunc: np.ufunc, operands: Sequence[Any], rows: Any) -> Any:
    """The flat result. `rows` is the Ragged among `operands` whose lengths the others must fit."""
    names = ("the left operand", "the right operand", "the third operand")
    named = zip(names, operands, strict=False)
    read = {name: _read(operand, rows, name) for name, operand in named}
    if ufunc not in ufuncs.FORGETFUL and any(map(tensors.requires_grad, read.values())):
        # Autograd would keep a view of an array, and not notice if its owner reused the memory.
        read = {name: x.copy() if isinstance(x, np.ndarray) else x for name, x in read.items()}
    flat = [
        x if isinstance(given, _core.Packed) or not np.ndim(x) else ufuncs.repeat(x, rows.lengths)
        for x, given in zip(together(read), operands, strict=True)
    ]
    try:
        return ufuncs.apply(ufunc, flat) if any(map(tensors.is_tensor, flat)) else ufunc(*flat)
    except OverflowError as error:
        raise ValueError(
            f"an integer operand is out of range for {rows.values.dtype} values: {error}"
        ) from None


def _read(operand: Any, rows: Any, name: str) -> Any:
    """A number, a Ragged's values, or one value per response."""
    if isinstance(operand, (int, float)):
        return operand
    if isinstance(operand, _core.Packed):
        _check_lengths(operand, rows, name)
        return values_of(operand)
    if is_rows(operand):
        raise ValueError(f"{name} is a sequence of rows: pack it with Ragged.from_lists")
    array = as_real_array(operand, name)
    if array.ndim == 0:
        return array
    if tuple(array.shape) not in ((len(rows),), (len(rows), 1)):
        raise ValueError(
            f"{name} must be a number, a Ragged or one value for each of the {len(rows)} "
            f"responses, got shape {list(array.shape)}; for a value per token, use with_values "
            "or from_padded"
        )
    values = rows.values
    if isinstance(operand, (list, tuple)) and tensors.is_tensor(values):
        array = ufuncs.as_narrow_as(values, array)
    return array.reshape(len(rows))


def _check_lengths(operand: Any, rows: Any, name: str) -> None:
    if len(operand) != len(rows):
        raise ValueError(f"{name} has {len(operand)} responses, but the other has {len(rows)}")
    if not np.array_equal(operand.offsets, rows.offsets):
        row = np.flatnonzero(operand.lengths != rows.lengths)[0]
        raise ValueError(
            f"response {row} has {operand.lengths[row]} tokens in {name}, "
            f"but {rows.lengths[row]} in the other"
        )
