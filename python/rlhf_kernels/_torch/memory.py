"""Reading a tensor's memory, once it is proved to hold the tensor's own values."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels import _core
from rlhf_kernels._torch import private
from rlhf_kernels._torch.tensors import from_numpy, is_tensor, is_tracked


def check(tensor: Any, name: str) -> Any:
    """Raise unless the tensor holds real numbers, densely, and is no wrapper around others.

    Returns the same values in a tensor of no subclass, for reading. It may be outside the graph.
    """
    if tensor.is_nested:
        raise TypeError(
            f"{name} is a nested tensor, which only one number per token may be, with "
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
    if private.is_pending_collective(tensor):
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

    Every address that leaves torch is taken straight from such a tensor, except by `_viewer`.
    """
    tensor = check(tensor, name)
    if not tensor.is_cpu:
        tensor = check(tensor.detach().cpu(), name)
    if _has_address(tensor) and not tensor.is_neg():  # a flag that DLPack drops
        return tensor
    # torch's own stand-ins: a gradient known to be zero, or a copy from a lazy device.
    tensor = check(private.without_functional_wrapper(tensor.detach().clone()), name)
    if not _has_address(tensor):
        raise _not_in_memory(name, "without an address")
    return tensor


def readable(array: Any, name: str) -> Any:
    """A tensor's values on its device, outside the graph and any subclass; an array as it is."""
    if not is_tensor(array):
        return array
    refuse_tracing()
    return (_in_memory if array.is_cpu else check)(array, name).detach()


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


@functools.cache
def _viewer() -> _core.TensorViewer:
    torch = importlib.import_module("torch")  # this waits, if another thread is importing it
    return _core.TensorViewer(torch.Tensor, torch.UntypedStorage, torch.utils.dlpack.to_dlpack)


def view_data(data: dict[str, Any]) -> dict[str, Any] | None:
    """A call's data with its ordinary CPU tensors as plain data, several times faster than by
    `to_capsule`. None if it has no tensor, or one that needs more care.
    """
    return _viewer().data(data) if hasattr(sys.modules.get("torch"), "Tensor") else None


def view_rows(rows: tuple[Any, ...], name: str, *, keeps_graph: bool) -> object | None:
    """The same for a list of 1-D tensors."""
    return _viewer().rows(name, rows, keeps_graph and sys.modules["torch"].is_grad_enabled())


def refuse_tracing() -> None:
    """A tracer does not see what is done to values once they have left torch."""
    if (in_fx := private.is_in_make_fx()) or sys.modules["torch"].jit.is_tracing():
        raise RuntimeError(
            f"{'make_fx' if in_fx else 'torch.jit.trace'} would record a result of rlhf_kernels "
            "as a constant: use torch.compile, or make this call outside the traced function"
        )


def to_bits(values: Any) -> Any:
    """A view of a CPU tensor's memory, as integers of the same size; an array as it is."""
    if not is_tensor(values):
        return values
    refuse_tracing()
    integers = getattr(sys.modules["torch"], f"int{8 * values.element_size()}")
    bits = _in_memory(values, "values").detach().view(integers)
    return np.from_dlpack(_in_memory(bits, "values"))


def copy_bits(
    values: Any, copy: Callable[[NDArray[Any]], NDArray[Any]], backward: Callable[[Any], Any]
) -> Any:
    """`copy` of an array, or of a CPU tensor of any type, whose gradient `backward` takes back."""
    tracked, copied = is_tracked(values), copy(to_bits(values))
    result = from_numpy(copied).view(values.dtype) if is_tensor(values) else copied
    if not tracked:
        return result
    from rlhf_kernels._torch.autograd import attach  # it imports torch

    return attach([result], [values], [], lambda upstream, *_: [backward(upstream[0])])[0]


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
