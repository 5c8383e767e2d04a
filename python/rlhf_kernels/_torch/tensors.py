"""What the package needs to know about torch's tensors.

torch is looked up in `sys.modules`: if it has not been imported, nothing can be a tensor.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels import _core

_MAX_RANK = 8  # the extension's


def is_tensor(value: object) -> bool:
    # Another thread may be halfway through importing torch.
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_array(value: object) -> bool:
    return isinstance(value, (np.ndarray, np.generic))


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


def has_derivative(value: Any) -> bool:
    """`requires_grad`, or the same in forward mode."""
    return requires_grad(value) or _has_tangent(value)


def is_tracked(value: Any) -> bool:
    """`requires_grad`, for an argument that is differentiable. Forward mode raises."""
    if _has_tangent(value):
        raise TypeError("rlhf_kernels has no forward-mode derivatives: use backward()")
    return requires_grad(value)


def _has_tangent(value: Any) -> bool:
    if not is_tensor(value):
        return False
    return sys.modules["torch"].autograd.forward_ad.unpack_dual(value).tangent is not None


def refuse_gradient(items: object, name: str) -> None:
    """Raise if one of these items of a list has a graph, which the call would cut."""
    if any(map(requires_grad, tensors_in(items))):
        raise lost_gradient(name)


def lost_gradient(name: str) -> TypeError:
    return TypeError(
        f"{name} holds tensors that require grad, and as a list they would lose the gradient: "
        "pass torch.stack(items), or Ragged.from_lengths(torch.cat(rows), lengths)"
    )


def check(tensor: Any, name: str) -> Any:
    """Raise unless the tensor holds real numbers, densely, and is no wrapper around others.

    Returns the same values in a tensor of no subclass, for reading. It may be outside the graph.
    """
    if tensor.is_nested:
        raise TypeError(
            f"{name} is a nested tensor, which only one number a token may be, with "
            f"layout=torch.jagged: pass {name}.values() or a padded tensor"
        )
    torch = sys.modules["torch"]
    if type(tensor) is not torch.Tensor and type(tensor) is not torch.nn.Parameter:
        return check(_without_subclass(tensor, name), name)
    if tensor.is_meta:
        raise TypeError(
            f"{name} is on meta, which holds no values: make it on a real device, "
            f"then pass {name}.cpu() or the tensor itself"
        )
    if tensor.layout is not torch.strided:
        raise TypeError(f"{name} has layout {tensor.layout}: pass {name}.to_dense()")
    if tensor.is_complex() or tensor.is_quantized:
        raise TypeError(f"{name} must hold real numbers, got {tensor.dtype}")
    if not (tensor.is_cpu or tensor.is_cuda):  # other devices may have no storage to ask
        return tensor
    try:
        stored = tensor.untyped_storage().nbytes()
    except NotImplementedError:
        raise _not_in_memory(name, "wrapped by a torch.func transform") from None
    if not _fits(tensor, stored):
        raise ValueError(f"{name} no longer has its memory: its storage holds {stored} bytes")
    return tensor


def _without_subclass(tensor: Any, name: str) -> Any:
    torch = sys.modules["torch"]
    collectives = sys.modules.get("torch.distributed._functional_collectives")
    if type(tensor) is getattr(collectives, "AsyncCollectiveTensor", None):
        return tensor.wait()
    # Such a subclass decides what its values are, whatever its storage holds.
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise _not_in_memory(name, f"a {type(tensor).__name__}")
    return torch.Tensor.as_subclass(tensor, torch.Tensor)


def _fits(tensor: Any, stored: int) -> bool:
    """Sharded trainers free a tensor's storage and leave its shape."""
    if tensor.is_contiguous():
        reach = tensor.numel()
    else:
        steps = zip(tensor.shape, tensor.stride(), strict=True)
        reach = 1 + sum((size - 1) * stride for size, stride in steps)
    return bool(reach == 0 or (tensor.storage_offset() + reach) * tensor.element_size() <= stored)


def _not_in_memory(name: str, what: str) -> TypeError:
    return TypeError(
        f"{name} is {what}, and not a plain tensor in memory: pass one that holds its own values, "
        "such as the to_local() or full_tensor() of a DTensor"
    )


def _in_memory(tensor: Any, name: str) -> Any:
    """The same values in a CPU tensor that is proved to hold them at its own address.

    Every address that leaves torch is taken straight from such a tensor, except in `view_rows`.
    """
    tensor = check(tensor, name)
    if not tensor.is_cpu:
        tensor = check(tensor.detach().cpu(), name)
    if _has_address(tensor) and not tensor.is_neg():  # a flag that DLPack drops
        return tensor
    # torch's own stand-ins: a gradient known to be zero, or a copy from a lazy device.
    torch, tensor = sys.modules["torch"], tensor.detach().clone()
    if torch._is_functional_tensor(tensor):
        tensor = torch._from_functional_tensor(tensor)
    if not _has_address(tensor := check(tensor, name)):
        raise _not_in_memory(name, "without an address")
    return tensor


def _has_address(tensor: Any) -> bool:
    """A stand-in's storage has a size, but no address. DLPack would give null plus an offset."""
    try:
        return bool(tensor.untyped_storage().data_ptr()) or tensor.numel() == 0
    except RuntimeError:
        return False


def to_capsule(tensor: Any, name: str, *, copy: bool = False) -> object:
    """A tensor's values as a DLPack capsule. A copy is contiguous, and float8 is always copied."""
    torch, tensor = sys.modules["torch"], _in_memory(tensor, name)
    if tensor.element_size() == 1 and tensor.is_floating_point():
        tensor = _in_memory(tensor.detach().float(), name)
    if copy:
        tensor = _in_memory(tensor.detach().clone(memory_format=torch.contiguous_format), name)
    try:
        return torch.utils.dlpack.to_dlpack(tensor)
    except (BufferError, RuntimeError):  # which of them depends on the version of torch
        raise TypeError(f"{name} must hold real numbers, got {tensor.dtype}") from None


def view_rows(rows: tuple[Any, ...], name: str, *, keeps_graph: bool) -> object | None:
    """A list of ordinary 1-D tensors as plain data, several times faster than one by one.

    Returns None if any needs more care: `to_capsule` then says what, or makes a copy.
    """
    torch = sys.modules["torch"]
    tensor = torch.Tensor
    if set(map(type, rows)) != {tensor}:
        return None
    watched = keeps_graph and torch.is_grad_enabled()
    # Lazy, so that all that is asked of a tensor is asked while it is in the cache.
    facts = zip(
        map(tensor.is_neg, rows),
        map(attrgetter("requires_grad"), rows) if watched else repeat(False),
        map(tensor.storage_offset, rows),
        map(torch.UntypedStorage.nbytes, map(tensor.untyped_storage, rows)),
        strict=False,
    )
    try:
        if not hasattr(tensor, "__dlpack_c_exchange_api__"):  # an older torch
            rows = tuple(map(torch.utils.dlpack.to_dlpack, rows))
        return _core.view_rows(name, rows, facts)
    except (RuntimeError, BufferError):
        return None


def refuse_tracing() -> None:
    """A tracer does not see what is done to values once they have left torch."""
    fx: Any = sys.modules.get("torch.fx.experimental.proxy_tensor")
    in_fx = hasattr(fx, "get_proxy_mode") and fx.get_proxy_mode() is not None
    if in_fx or sys.modules["torch"].jit.is_tracing():
        raise RuntimeError(
            f"{'make_fx' if in_fx else 'torch.jit.trace'} would record a result of rlhf_kernels "
            "as a constant: use torch.compile, or make this call outside the traced function"
        )


def is_eager(tensor: Any) -> bool:
    """Whether no subclass, tracer or transform needs to see what is done to a tensor."""
    torch = sys.modules["torch"]
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and not torch.jit.is_tracing()
        and not torch._C._are_functorch_transforms_active()
        and torch._C._has_storage(tensor)
    )


def to_bits(tensor: Any, name: str) -> NDArray[Any]:
    """A view of a CPU tensor's memory, as integers of the same size."""
    refuse_tracing()
    integers = getattr(sys.modules["torch"], f"int{8 * tensor.element_size()}")
    return np.from_dlpack(_in_memory(_in_memory(tensor, name).detach().view(integers), name))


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
    if array.dtype.name == "bfloat16":
        return from_result(array.view(np.int16))
    return from_numpy(array)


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


def concatenate(arrays: Sequence[Any]) -> Any:
    """They are all tensors, or none is."""
    return sys.modules["torch"].cat(arrays) if is_tensor(arrays[0]) else np.concatenate(arrays)


def to_numpy(tensor: Any, name: str = "a result") -> NDArray[Any]:
    """An array, or a tensor's values. Floats that NumPy lacks become float64."""
    if not is_tensor(tensor):
        return np.asarray(tensor)
    refuse_tracing()
    tensor = _in_memory(tensor, name)
    native = tensor.element_size() > 2 or tensor.dtype == sys.modules["torch"].float16
    if tensor.is_floating_point() and not native:
        tensor = tensor.double()
    array: NDArray[Any] = tensor.numpy(force=True)
    return array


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
