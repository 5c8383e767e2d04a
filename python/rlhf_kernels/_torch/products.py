"""A head's matrix products, by torch or by NumPy."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from rlhf_kernels import _core
from rlhf_kernels._torch import tensors
from rlhf_kernels._torch.allocation import allocate


def is_float64(array: Any) -> bool:
    return array.dtype.itemsize >= 8 and not tensors.is_integral(array)


class Arithmetic:
    """NumPy's, for a head that has no tensor. Products come out in float32 or float64."""

    device: Any = None

    def __init__(self, parts: Sequence[Any]) -> None:
        self._sums = np.float64 if any(map(is_float64, parts)) else np.float32

    def operand(self, block: Any) -> Any:
        return np.asarray(block, self._sums)

    def product(self, a: Any, b: Any, onto: Any = None) -> Any:
        return np.matmul(a, b, out=_core.empty((len(a), b.shape[1]), a.dtype))

    def rows_of(self, bias: Any, tile: Any) -> Any:
        """A bias, or zeros, as a view in the shape of a tile."""
        row = np.zeros(tile.shape[1]) if bias is None else bias
        return np.broadcast_to(np.ascontiguousarray(row, self._sums), tile.shape)

    def zeros(self, shape: tuple[int, ...]) -> Any:
        return np.zeros(shape, self._sums)


class TorchArithmetic(Arithmetic):
    """Autocast does not reach these products, since each is given its `out`."""

    def __init__(self, parts: Sequence[Any], device: Any) -> None:
        torch = sys.modules["torch"]
        self.device = device
        self._sums = torch.float64 if any(map(is_float64, parts)) else torch.float32
        self._operands = self._sums
        if self._sums is torch.float32 and _multiplies_halves(device):
            if torch.is_autocast_enabled(device.type):
                self._operands = torch.get_autocast_dtype(device.type)
            elif {part.dtype for part in parts[:2]} in ({torch.bfloat16}, {torch.float16}):
                self._operands = parts[0].dtype

    def operand(self, block: Any) -> Any:
        block = tensors.as_tensor(block)
        if block.dtype is self._operands:
            return block
        return allocate(block.shape, self._operands, block.device, "empty").copy_(block)

    def product(self, a: Any, b: Any, onto: Any = None) -> Any:
        """a @ b; with `onto`, added to that."""
        shape = a.shape[0], b.shape[1]
        out = allocate(shape, self._sums, self.device, "empty") if onto is None else onto
        wider = {} if self._operands is self._sums else {"out_dtype": self._sums}
        return sys.modules["torch"].addmm(out, a, b, beta=int(out is onto), out=out, **wider)

    def rows_of(self, bias: Any, tile: Any) -> Any:
        row = self.zeros(tile.shape[1:]) if bias is None else tensors.as_tensor(bias).to(self._sums)
        return row.contiguous().expand(tile.shape)

    def zeros(self, shape: tuple[int, ...]) -> Any:
        return allocate(shape, self._sums, self.device, "zeros")


def arithmetic_for(parts: Sequence[Any]) -> Arithmetic:
    """`parts` are a head's hidden states, weight and perhaps bias, all in one place."""
    device = next((part.device for part in parts if tensors.is_tensor(part)), None)
    return Arithmetic(parts) if device is None else TorchArithmetic(parts, device)


def _multiplies_halves(device: Any) -> bool:
    """Whether torch has a 16-bit product with a float32 result there.

    Elsewhere the operands are widened: a rounded result would bias the sum over tiles, and most
    CPUs multiply bfloat16 ten times slower than float32.
    """
    return device.type == "cuda" and hasattr(sys.modules["torch"].ops.aten.addmm, "dtype_out")
