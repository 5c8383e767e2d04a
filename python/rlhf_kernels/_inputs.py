"""Array libraries. The extension reads plain NumPy arrays, lists and Ragged by itself, and calls
back here for everything else. torch is looked up in `sys.modules`: if it has not been imported,
nothing can be a tensor.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from rlhf_kernels import _checks

_FLOATS = ("float64", "float32", "float16", "bfloat16")
_MAX_RANK = 8  # the extension's


def is_tensor(value: object) -> bool:
    # Another thread may be halfway through importing torch.
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def requires_grad(value: Any) -> bool:
    """Whether autograd expects a result that depends on `value` to carry a gradient."""
    return is_tensor(value) and value.requires_grad and sys.modules["torch"].is_grad_enabled()


def tensors_in(value: Any, depth: int = _MAX_RANK) -> list[Any]:
    """`value` if it is a tensor, or those in its nested lists."""
    if is_tensor(value):
        return [value]
    if not isinstance(value, (list, tuple)) or not depth or set(map(type, value)) <= {float, int}:
        return []
    return [tensor for item in value for tensor in tensors_in(item, depth - 1)]


def check_tensor(tensor: Any, name: str) -> None:
    if not tensor.is_cpu:
        raise TypeError(
            f"{name} is on {tensor.device}, but rlhf_kernels runs on the CPU: pass {name}.cpu()"
        )
    if tensor.is_nested:
        raise TypeError(f"{name} is a nested tensor: pass Ragged.from_nested({name})")
    if tensor.layout is not sys.modules["torch"].strided:
        raise TypeError(f"{name} has layout {tensor.layout}: pass {name}.to_dense()")
    if tensor.is_complex() or tensor.is_quantized:
        raise TypeError(f"{name} must hold real numbers, got {tensor.dtype}")
    try:
        stored = tensor.untyped_storage().nbytes()
    except NotImplementedError as error:
        raise _not_plain(name, error) from None
    if not _fits(tensor, stored):
        raise ValueError(f"{name} no longer has its memory: its storage holds {stored} bytes")


def export_array(value: Any, name: str, copy: bool = False) -> Any:
    """Return a NumPy array, or a DLPack capsule for a tensor.

    The extension asks again with `copy` if it cannot read the first answer in place.
    """
    array = as_array(value, name)
    if not isinstance(array, np.ndarray):
        return _export_tensor(array, name, copy)
    if not copy:
        return array
    if array.dtype.kind in "biu" or array.dtype.name in _FLOATS:
        return np.array(array, dtype=array.dtype.newbyteorder("="), order="C")
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        came = array.dtype if array is value or array.ndim else type(value).__name__
        raise TypeError(f"{name} must hold real numbers, got {came}")
    return np.array(array, dtype=np.float32 if array.itemsize < 4 else np.float64, order="C")


def as_array(value: Any, name: str) -> Any:
    """A checked tensor if `value` is one or holds one, with its graph; else a NumPy array."""
    if is_tensor(value):
        check_tensor(value, name)
        return value
    return _stack(value, name) if tensors_in(value) else _as_numpy(value, name)


def _stack(items: Any, name: str) -> Any:
    torch = sys.modules["torch"]
    tensors = [
        as_array(item, name) if tensors_in(item) else to_tensor(export_array(item, name, True))
        for item in items
    ]
    shapes = sorted({tuple(tensor.shape) for tensor in tensors})
    if len(shapes) > 1:
        raise ValueError(f"{name} is not a rectangular array: its items have the shapes {shapes}")
    # torch would round integers to the floats beside them.
    if len({tensor.dtype for tensor in tensors}) > 1:
        widest = torch.float64 if any(map(torch.is_floating_point, tensors)) else torch.int64
        tensors = [tensor.to(widest) for tensor in tensors]
    return torch.stack(tensors)


def _as_numpy(value: Any, name: str) -> np.ndarray[Any, Any]:
    if isinstance(value, np.ndarray) and hasattr(value, "filled"):
        raise TypeError(f"{name} is a masked array: pass its data, and mask= with 1 where valid")
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    except RuntimeError as error:  # from a tensor somewhere inside
        if "requires grad" in str(error):
            raise _lost_gradient(name) from None
        raise


def _export_tensor(tensor: Any, name: str, copy: bool) -> Any:
    torch = sys.modules["torch"]
    if tensor.is_neg():  # a flag that DLPack drops
        tensor = tensor.detach().resolve_neg()
    try:
        if copy:
            tensor = tensor.detach().clone(memory_format=torch.contiguous_format)
            if tensor.is_floating_point() and tensor.element_size() == 1:
                tensor = tensor.float()
        return torch.utils.dlpack.to_dlpack(tensor)
    except (NotImplementedError, BufferError) as error:
        raise _not_plain(name, error) from None


def _not_plain(name: str, error: Exception) -> TypeError:
    return TypeError(f"{name} is not a plain tensor in CPU memory: {error}")


def _fits(tensor: Any, stored: int) -> bool:
    """Sharded trainers free a tensor's storage and leave its shape."""
    if tensor.is_contiguous():
        reach = tensor.numel()
    else:
        steps = zip(tensor.shape, tensor.stride(), strict=True)
        reach = 1 + sum((size - 1) * stride for size, stride in steps)
    return bool(reach == 0 or (tensor.storage_offset() + reach) * tensor.element_size() <= stored)


def refuse_gradient(item: object, name: str) -> None:
    """Raise if copying this item of a list would cut it from the graph."""
    if any(map(requires_grad, tensors_in(item))):
        raise _lost_gradient(name)


def _lost_gradient(name: str) -> TypeError:
    return TypeError(
        f"{name} holds tensors that require grad, and copying them would lose the gradient: "
        "pass torch.stack(items), or Ragged.from_lengths(torch.cat(rows), lengths)"
    )


def to_tensor(array: np.ndarray[Any, Any], bfloat16: bool = False) -> Any:
    """Wrap a result. NumPy has no bfloat16, so those come as int16."""
    torch = sys.modules["torch"]
    tensor = torch.from_numpy(array)
    return tensor.view(torch.bfloat16) if bfloat16 else tensor


def labels_are_tensors(groups: Any) -> bool:
    return is_tensor(groups[0] if isinstance(groups, (list, tuple)) and groups else groups)


def labels(groups: Any) -> int | np.ndarray[Any, Any] | tuple[object, ...]:
    """Return `groups` as a size, a 1-D array of fixed-width items, or a tuple."""
    if isinstance(groups, (list, tuple)):
        return tuple(groups)
    if is_tensor(groups):
        check_tensor(groups, "groups")
        if groups.is_floating_point() and groups.numel():  # torch.tensor([]) is float32
            raise TypeError(f"groups must be integers or strings, got {groups.dtype}")
        groups = groups.numpy(force=True) if groups.numel() else np.empty(groups.shape, int)
    array = _as_numpy(groups, "groups")
    if array.ndim == 0:
        return _checks.integer("groups", array.item(), 1, sys.maxsize)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"groups must be one label a response, got shape {list(array.shape)}")
    return array if array.dtype.kind in "biuUS" else tuple(array.tolist())
