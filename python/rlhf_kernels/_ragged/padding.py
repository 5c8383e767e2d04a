"""Copies that keep any type's bits: between padded and packed values, and of some packed rows."""

from __future__ import annotations

import abc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels import _core
from rlhf_kernels._torch import tensors


class _Move(abc.ABC):
    def __call__(self, values: Any) -> Any:
        """The copy, on the device of `values` and in its graph."""
        if tensors.is_tensor(values) and not (values.is_cpu and tensors.is_eager(values)):
            return self._by_indexing(values)
        if not tensors.has_derivative(values):
            return self.forward(values)
        from rlhf_kernels._arrays.affine import Affine  # it imports torch

        return Affine.apply(values, self)  # type: ignore[no-untyped-call]

    def forward(self, values: Any) -> Any:
        def bits(array: Any) -> NDArray[Any]:
            return tensors.to_bits(array, "values") if tensors.is_tensor(array) else array

        copy = self._copy(bits(values), lambda fill: bits(tensors.full((1,), fill, values)))
        return tensors.from_numpy(copy).view(values.dtype) if tensors.is_tensor(values) else copy

    @abc.abstractmethod
    def _copy(self, values: NDArray[Any], encode: Callable[[float], NDArray[Any]]) -> NDArray[Any]:
        """`encode` gives a number the bits that it would have among `values`."""

    @abc.abstractmethod
    def _by_indexing(self, values: Any) -> Any:
        """For a tensor that is elsewhere or that something watches: it must go through torch."""


@dataclass(frozen=True)
class Padding(_Move):
    """Copies the selected tokens into the packed layout, or else into the padded one."""

    selection: _core.Selection
    packs: bool
    fill: float = 0

    def linear(self) -> Padding:
        return Padding(self.selection, self.packs)

    def adjoint(self) -> Padding:
        return Padding(self.selection, not self.packs)

    def _by_indexing(self, values: Any) -> Any:
        mask = tensors.from_numpy(mask_of(self.selection)).to(values.device)
        if self.packs:
            return values[mask]
        padded = values.new_full(self.selection.shape, self.fill)
        padded[mask] = values
        return padded

    def _copy(self, values: NDArray[Any], encode: Callable[[float], NDArray[Any]]) -> NDArray[Any]:
        if self.packs:
            copy = np.empty(self.selection.tokens, values.dtype)
        elif any((fill := encode(self.fill)).tobytes()):
            copy = np.full(self.selection.shape, fill, values.dtype)
        else:  # pages that hold only padding are then never touched
            copy = np.zeros(self.selection.shape, values.dtype)
        self.selection.move(values, copy)
        return copy


def mask_of(selection: _core.Selection) -> NDArray[np.bool_]:
    mask: NDArray[np.bool_] = Padding(selection, packs=False)(np.ones(selection.tokens, bool))
    return mask


@dataclass(frozen=True)
class Gather(_Move):
    """Copies the rows that begin at `starts`, among `size` packed tokens, to the given `bounds`."""

    starts: NDArray[np.int64]
    size: int
    bounds: object

    def linear(self) -> Gather:
        return self

    def adjoint(self) -> Callable[[Any], Any]:
        return self._add_back

    def _add_back(self, grad: Any) -> Any:
        is_repeated = len(np.unique(self.starts)) < len(self.starts)
        terms = tensors.for_summing(grad) if is_repeated else grad
        return terms.new_zeros(self.size).index_add(0, self._positions(grad), terms).to(grad.dtype)

    def _by_indexing(self, values: Any) -> Any:
        return values.index_select(0, self._positions(values))

    def _copy(self, values: NDArray[Any], encode: object) -> NDArray[Any]:
        return _core.copy_rows(np.ascontiguousarray(values), self.starts, self.bounds)

    def _positions(self, model: Any) -> Any:
        offsets = _core.copy_offsets(self.bounds)
        positions = np.repeat(self.starts - offsets[:-1], np.diff(offsets))
        positions += np.arange(len(positions))
        return tensors.from_numpy(positions).to(model.device)
