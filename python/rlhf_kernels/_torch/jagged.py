"""A jagged nested tensor from its values and offsets, and back."""

from __future__ import annotations

import sys
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._extras import require
from rlhf_kernels._torch.memory import check
from rlhf_kernels._torch.tensors import from_array, is_tensor

# torch only combines jagged tensors that share one tensor of offsets, so equal ones are shared.
_offsets_in_use: weakref.WeakValueDictionary[object, Any] = weakref.WeakValueDictionary()


def is_jagged(value: Any) -> bool:
    return is_tensor(value) and value.is_nested and value.layout is sys.modules["torch"].jagged


def jagged_parts(jagged: Any, name: str) -> tuple[Any, Any]:
    """The values of a nested tensor, and offsets that cover just those."""
    if not is_jagged(jagged):
        came = getattr(jagged, "layout", type(jagged).__name__)
        raise TypeError(f"expected a nested tensor with layout=torch.jagged, got {came}")
    values, offsets, lengths = jagged.values(), jagged.offsets(), jagged.lengths()
    check(values, name)
    if values.ndim != 1:
        raise ValueError(f"{name} must have 1-D rows, got shape {list(jagged.shape)}")
    if lengths is not None:  # it has gaps, and its own contiguous() has no working backward pass
        torch = sys.modules["torch"]
        closed = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)])
        shifts = (offsets - closed)[:-1].repeat_interleave(lengths)
        return values[shifts + torch.arange(len(shifts), device=shifts.device)], closed
    start, end = int(offsets[0]), int(offsets[-1])
    if (start, end) == (0, len(values)):
        return values, offsets
    return values[start:end], offsets - start


def to_jagged(values: Any, offsets: Any, lengths: NDArray[np.int64]) -> Any:
    # Without the longest length, torch would pad each row to the size of the batch.
    longest = int(lengths.max(initial=0))
    return sys.modules["torch"].nested.nested_tensor_from_jagged(
        values,
        offsets.to(values.device),
        min_seqlen=int(lengths.min(initial=longest)),
        max_seqlen=longest,
    )


def from_rows(values: Any, offsets: NDArray[np.int64]) -> Any:
    require("torch", extra="torch", purpose="Ragged.to_nested")
    values = values if is_tensor(values) else from_array(values)
    fresh = from_array(offsets).to(values.device)
    shared = _offsets_in_use.setdefault(_key(offsets, fresh), fresh)
    return to_jagged(values, shared, np.diff(offsets))


def share_offsets(offsets: NDArray[np.int64], tensor: Any) -> None:
    """From now on, `from_rows` gives this tensor to rows with these offsets."""
    _offsets_in_use[_key(offsets, tensor)] = tensor


def _key(offsets: NDArray[np.int64], tensor: Any) -> object:
    return offsets.tobytes(), tensor.device, tensor.is_inference()
