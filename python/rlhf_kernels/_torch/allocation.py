"""The memory of a head's tiles and gradients.

Tiles come from the pool. Gradients do not: keeping a weight's would raise the peak that a head is
there to lower.
"""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels import _core
from rlhf_kernels._torch import tensors

_ALIGNMENT = 64  # MKL takes half as long again to write a product anywhere else


def zeros_like(tensor: Any) -> Any:
    return allocate(tensor.shape, tensor.dtype, tensor.device, "zeros")


def gather(array: Any, index: tuple[Any, ...]) -> Any:
    """array[index], for a 1-D index of each leading axis and then a slice of the last."""
    if not (tensors.is_tensor(array) and array.is_cpu):
        return array[index]
    *rows, columns = index
    block = array[..., columns]
    out = allocate((len(rows[0]), block.shape[-1]), array.dtype, array.device, "empty")
    indices = list(map(tensors.as_tensor, rows))
    return sys.modules["torch"].ops.aten.index.Tensor_out(block, indices, out=out)


def index_on(index: NDArray[Any], device: Any) -> Any:
    return tensors.from_numpy(index).to(device)


def allocate(shape: tuple[int, ...], dtype: Any, device: Any, how: str) -> Any:
    """On the CPU the memory is NumPy's or the pool's, which have huge pages.

    glibc seldom reuses the aligned blocks that torch asks it for, so a tile's would pile up.
    """
    torch = sys.modules["torch"]
    if device.type != "cpu":
        return getattr(torch, how)(shape, dtype=dtype, device=device)
    size = math.prod(shape) * dtype.itemsize
    memory = (_core.empty if how == "empty" else np.zeros)([size + _ALIGNMENT], np.dtype(np.uint8))
    start = -memory.ctypes.data % _ALIGNMENT
    bits = memory[start : start + size].view(f"i{dtype.itemsize}")
    return torch.from_numpy(bits.reshape(shape)).view(dtype)
