"""Telling tensors from arrays, and making one from the other.

torch is looked up in `sys.modules`: if it has not been imported, nothing can be a tensor.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._torch import private

_MAX_RANK = 8  # the extension's


def is_tensor(value: object) -> bool:
    # Another thread may be halfway through importing torch.
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_array(value: object) -> bool:
    return isinstance(value, (np.ndarray, np.generic))


def is_off_cpu(value: Any) -> bool:
    return is_tensor(value) and not value.is_cpu


def is_integral(values: Any) -> bool:
    return "int" in str(values.dtype) or "bool" in str(values.dtype)


def is_dtype(value: object) -> bool:
    """Whether it is one of torch's."""
    return isinstance(value, getattr(sys.modules.get("torch"), "dtype", ()))


def tensors_in(value: Any, depth: int = _MAX_RANK) -> list[Any]:
    """`value` if it is a tensor, or those in its nested lists."""
    if is_tensor(value):
        return [value]
    if not isinstance(value, (list, tuple)) or not depth or set(map(type, value)) <= {float, int}:
        return []
    return [tensor for item in value for tensor in tensors_in(item, depth - 1)]


def requires_grad(value: Any) -> bool:
    """Whether autograd expects a result that depends on `value` to carry a gradient."""
    return is_tensor(value) and value.requires_grad and sys.modules["torch"].is_grad_enabled()


def is_watched(value: Any) -> bool:
    """Whether autograd can save it, and so notices if it is changed before the backward pass."""
    return is_tensor(value) and not value.is_inference()


def is_tracked(value: Any) -> bool:
    """`requires_grad`, for an argument that is differentiable. Forward mode raises."""
    return is_tensor(value) and any_tracked([value])


def any_tracked(values: Iterable[Any]) -> bool:
    """The same for several, once torch is known to be loaded."""
    torch, is_required = sys.modules["torch"], False
    forward_ad = torch.autograd.forward_ad
    in_forward_mode = private.may_have_tangents(forward_ad)
    for value in values:
        if isinstance(value, torch.Tensor):
            if in_forward_mode and forward_ad.unpack_dual(value).tangent is not None:
                raise TypeError("rlhf_kernels has no forward-mode derivatives: use backward()")
            is_required |= value.requires_grad
    return is_required and torch.is_grad_enabled()


def refuse_gradient(items: object, name: str) -> None:
    """Raise if one of these items of a list has a graph, which the call would cut."""
    if any(map(requires_grad, tensors_in(items))):
        raise TypeError(
            f"{name} holds tensors that require grad, and as a list they would lose the gradient: "
            "pass torch.stack(items), or Ragged.from_lengths(torch.cat(rows), lengths)"
        )


def from_numpy(array: NDArray[Any]) -> Any:
    return sys.modules["torch"].from_numpy(array)


def from_result(array: NDArray[Any] | np.generic) -> Any:
    """Wrap a kernel's result. NumPy has no bfloat16, so the extension returns that as int16."""
    torch = sys.modules["torch"]
    tensor = torch.from_numpy(np.asarray(array))
    return tensor.view(torch.bfloat16) if tensor.dtype is torch.int16 else tensor


def from_array(array: NDArray[Any] | np.generic) -> Any:
    """Any array of real numbers, as a tensor. It is copied only if torch cannot view it."""
    array = np.require(array, array.dtype.newbyteorder("="), ["C", "A", "W"])
    if min(array.strides, default=0) < 0:  # on an axis of one, which counts as contiguous
        array = array.copy()
    if array.dtype.name == "bfloat16":
        return from_result(array.view(np.int16))
    return from_numpy(array)


def as_tensor(array: Any) -> Any:
    return array if is_tensor(array) else from_array(array)


def full(shape: tuple[int, ...], fill: float, model: Any) -> Any:
    """An array or a CPU tensor, of the kind and the type of `model`."""
    if is_tensor(model):
        return sys.modules["torch"].full(shape, fill, dtype=model.dtype, device="cpu")
    return np.full(shape, fill, model.dtype)


def like(array: NDArray[Any], model: Any) -> Any:
    """`array`, as a tensor on the device of `model` if that is one."""
    return from_numpy(array).to(model.device) if is_tensor(model) else array


def for_summing(tensor: Any) -> Any:
    """In the widest float type of its device: torch's indexed sums add up in their own type."""
    return tensor.float() if tensor.device.type == "mps" else tensor.double()


def concatenate(arrays: Sequence[Any], axis: int = 0) -> Any:
    """They are all tensors, or none is."""
    return (sys.modules["torch"].cat if is_tensor(arrays[0]) else np.concatenate)(arrays, axis)


def stack(tensors: Sequence[Any], name: str) -> Any:
    torch = sys.modules["torch"]
    shapes = sorted({tuple(tensor.shape) for tensor in tensors})
    if len(shapes) > 1:
        raise ValueError(f"{name} is not a rectangular array: its items have the shapes {shapes}")
    # torch would round integers to the floats beside them.
    if len({tensor.dtype for tensor in tensors}) > 1:
        widest = torch.float64 if any(map(torch.is_floating_point, tensors)) else torch.int64
        tensors = [tensor.to(widest) for tensor in tensors]
    return torch.stack(tensors)


def with_graph(packed: Any, rows: Sequence[Any]) -> Any:
    """`packed`, a copy of `rows` end to end, joined to the graph of the rows that have one."""
    copies = packed.split([len(row) for row in rows])
    parts = [
        row.to(packed) if requires_grad(row) else copy
        for row, copy in zip(rows, copies, strict=True)
    ]
    return sys.modules["torch"].cat(parts)
