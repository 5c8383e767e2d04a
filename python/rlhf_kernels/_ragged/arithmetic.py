"""Arithmetic on the tokens of a Ragged. NumPy or torch does it, once the operands are lined up."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels import _core
from rlhf_kernels._arrays.packed import values_of
from rlhf_kernels._export.dense import as_real_array
from rlhf_kernels._export.rows import is_rows
from rlhf_kernels._torch import tensors
from rlhf_kernels._torch.place import together

# Unlike torch's functions, these take a Python number on either side.
_OPERATORS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.power: operator.pow,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.invert: operator.invert,
}
# Their backward passes do not read their operands, or they have none.
_FORGETFUL = _OPERATORS.keys() - {np.multiply, np.divide, np.power}


def apply(ufunc: np.ufunc, operands: Sequence[Any], rows: Any) -> Any:
    """The flat result. `rows` is the Ragged among `operands` whose lengths the others must fit."""
    names = ("the left operand", "the right operand", "the third operand")
    named = zip(names, operands, strict=False)
    read = {name: _read(operand, rows, name) for name, operand in named}
    if ufunc not in _FORGETFUL and any(map(tensors.requires_grad, read.values())):
        # Autograd would keep a view of an array, and not notice if its owner reused the memory.
        read = {name: x.copy() if isinstance(x, np.ndarray) else x for name, x in read.items()}
    flat = [
        x if isinstance(given, _core.Packed) or not np.ndim(x) else _repeat(x, rows.lengths)
        for x, given in zip(together(read), operands, strict=True)
    ]
    try:
        return _in_torch(ufunc, flat) if any(map(tensors.is_tensor, flat)) else ufunc(*flat)
    except OverflowError as error:
        raise ValueError(
            f"an integer operand is out of range for {rows.values.dtype} values: {error}"
        ) from None


def _read(operand: Any, rows: Any, name: str) -> Any:
    """A number, a Ragged's values, or one value a response."""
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
            f"responses, got shape {list(array.shape)}; for a value a token, use with_values "
            "or from_padded"
        )
    values = rows.values
    if isinstance(operand, (list, tuple)) and tensors.is_tensor(values):
        array = _as_narrow_as(values, array)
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


def _as_narrow_as(values: Any, numbers: Any) -> Any:
    """To torch, Python's floats have no width, and must not make a float32 result float64."""
    if tensors.is_tensor(numbers) or numbers.dtype != np.float64:
        return numbers
    return tensors.from_array(numbers).to(sys.modules["torch"].result_type(values, 1.0))


def _repeat(per_response: Any, lengths: NDArray[np.int64]) -> Any:
    if not tensors.is_tensor(per_response):
        return np.repeat(per_response, lengths)
    counts = tensors.from_numpy(lengths).to(per_response.device)
    # The backward pass sums a row's tokens.
    source = tensors.for_summing(per_response) if per_response.requires_grad else per_response
    return source.repeat_interleave(counts, output_size=int(lengths.sum())).to(per_response.dtype)


def _in_torch(ufunc: np.ufunc, operands: list[Any]) -> Any:
    if len(operands) == 2 and ufunc is not np.divide:
        _refuse_wrapping(*operands)
    if ufunc in _OPERATORS:
        return _OPERATORS[ufunc](*operands)
    torch = sys.modules["torch"]
    function = getattr(torch, ufunc.__name__, None)
    if function is None:
        raise TypeError(f"torch has no {ufunc.__name__}: use r.with_values(f(r.values))")
    model = next(filter(tensors.is_tensor, operands))
    return function(
        *(
            x if tensors.is_tensor(x) else model.new_tensor(x, dtype=torch.result_type(model, x))
            for x in operands
        )
    )


def _refuse_wrapping(*operands: Any) -> None:
    """torch casts a single integer to the tensor's type, so that 300 equals a uint8 of 44."""
    torch = sys.modules["torch"]
    dtype = torch.result_type(*operands)
    if dtype.is_floating_point or dtype is torch.bool:
        return
    for x in operands:
        if not np.ndim(x) and not torch.iinfo(dtype).min <= int(x) <= torch.iinfo(dtype).max:
            raise OverflowError(f"got {int(x)}")
