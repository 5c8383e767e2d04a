"""NumPy's elementwise functions on tensors."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._torch import tensors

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
FORGETFUL = _OPERATORS.keys() - {np.multiply, np.divide, np.power}


def apply(ufunc: np.ufunc, operands: list[Any]) -> Any:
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


def as_narrow_as(values: Any, numbers: Any) -> Any:
    """To torch, Python's floats have no width, and must not make a float32 result float64."""
    if tensors.is_tensor(numbers) or numbers.dtype != np.float64:
        return numbers
    return tensors.from_array(numbers).to(sys.modules["torch"].result_type(values, 1.0))


def repeat(per_response: Any, lengths: NDArray[np.int64]) -> Any:
    if not tensors.is_tensor(per_response):
        return np.repeat(per_response, lengths)
    # The backward pass sums a row's tokens.
    source = tensors.for_summing(per_response) if per_response.requires_grad else per_response
    counts = tensors.like(lengths, source)
    return source.repeat_interleave(counts, output_size=int(lengths.sum())).to(per_response.dtype)
