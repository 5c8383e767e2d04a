"""Between padded and packed values, for arrays and tensors of any type."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels import _core
from rlhf_kernels._arrays import tensors


class Move(NamedTuple):
    """Copies the selected tokens into the packed layout, or else into the padded one."""

    selection: _core.Selection
    packs: bool
    fill: float = 0

    def __call__(self, values: Any) -> Any:
        """The copy, in the graph of `values` if it has one."""
        if tensors.is_tensor(values) and not tensors.is_eager(values):
            return self._by_indexing(values)
        if not tensors.has_derivative(values):
            return self.forward(values)
        from rlhf_kernels._arrays.affine import Affine  # it imports torch

        return Affine.apply(values, self)  # type: ignore[no-untyped-call]

    def forward(self, values: Any) -> Any:
        if not tensors.is_tensor(values):
            return self._copy(values, np.full(1, self.fill, values.dtype))
        tensors.check(values, "values")
        fill = values.new_full((1,), self.fill)
        copy = self._copy(tensors.to_bits(values), tensors.to_bits(fill))
        return tensors.from_numpy(copy).view(values.dtype)

    def linear(self) -> Move:
        return Move(self.selection, self.packs)

    def adjoint(self) -> Move:
        return Move(self.selection, not self.packs)

    def _by_indexing(self, values: Any) -> Any:
        """For a tensor that something watches, and that must therefore go through torch."""
        mask = tensors.from_numpy(mask_of(self.selection))
        if self.packs:
            return values[mask]
        padded = values.new_full(self.selection.shape, self.fill)
        padded[mask] = values
        return padded

    def _copy(self, values: NDArray[Any], fill: NDArray[Any]) -> NDArray[Any]:
        if self.packs:
            copy = np.empty(self.selection.tokens, values.dtype)
        elif any(fill.tobytes()):
            copy = np.full(self.selection.shape, fill, values.dtype)
        else:  # pages that hold only padding are then never touched
            copy = np.zeros(self.selection.shape, values.dtype)
        self.selection.move(values, copy)
        return copy


def mask_of(selection: _core.Selection) -> NDArray[np.bool_]:
    mask: NDArray[np.bool_] = Move(selection, packs=False)(np.ones(selection.tokens, bool))
    return mask
