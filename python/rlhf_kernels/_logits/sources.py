"""Where a tile of logits comes from, and where its gradient goes.

A source has `read(tile)`. In the backward pass, `start_gradients` comes first, then `add_gradient`
after each `read`, and `gradients` returns one for each of its parts.

A frozen head could gather sum(p * W) in the forward pass, and skip a product later. That would not
serve a support or a softcap, and would slow every forward pass that is never differentiated.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from rlhf_kernels._logits.grid import Grid, Tile
from rlhf_kernels._torch import allocation, products


class Whole:
    """Logits that the extension reads in place."""

    def __init__(self, logits: Any) -> None:
        self._logits, self._grad = logits, None

    def read(self, tile: Tile) -> Any:
        return self._logits

    def start_gradients(self, wanted: Sequence[bool]) -> None:
        pass

    def add_gradient(self, tile: Tile, logits: Any, grad: Any) -> None:
        self._grad = grad

    def gradients(self) -> list[Any]:
        # Without a valid position there was no tile.
        return [allocation.zeros_like(self._logits) if self._grad is None else self._grad]


class Sliced:
    """Logits of which each tile is copied out: on a device, or beside a head."""

    def __init__(self, logits: Any, grid: Grid) -> None:
        self._logits, self._grad = logits, None
        self._indices = [grid.runner.put(index) for index in grid.indices]

    def _part(self, array: Any, tile: Tile) -> tuple[Any, tuple[Any, ...]]:
        index = (*(index[tile.rows] for index in self._indices), tile.columns)
        return array if array.ndim > 1 else array[None], index

    def read(self, tile: Tile) -> Any:
        logits, index = self._part(self._logits, tile)
        return allocation.gather(logits, index)

    def start_gradients(self, wanted: Sequence[bool]) -> None:
        self._grad = allocation.zeros_like(self._logits)

    def add_gradient(self, tile: Tile, logits: Any, grad: Any) -> None:
        whole, index = self._part(self._grad, tile)
        whole[index] = grad.to(whole.dtype)

    def gradients(self) -> list[Any]:
        return [self._grad]


def array_source(logits: Any, grid: Grid) -> Whole | Sliced:
    return Whole(logits) if grid.is_whole else Sliced(logits, grid)


class Projection(NamedTuple):
    """What a head is besides its arrays."""

    scale: float
    softcap: float  # 0 for none
    arithmetic: products.Arithmetic


class Projected:
    """A head's logits, made by matrix products."""

    def __init__(
        self, projection: Projection, grid: Grid, hidden: Any, weight: Any, bias: Any = None
    ) -> None:
        self._grid, self._parts = grid, [hidden, weight] + ([] if bias is None else [bias])
        self._weight, self._bias = weight, bias
        self._states = Sliced(hidden, grid)
        self._arithmetic = projection.arithmetic
        self._options = {"scale": projection.scale, "softcap": projection.softcap}
        self._is_linear = projection.scale == 1 and not projection.softcap
        self._last = Tile(slice(0), slice(0))

    def read(self, tile: Tile) -> Any:
        arithmetic = self._arithmetic
        if tile.rows != self._last.rows:
            self._hidden_rows = arithmetic.operand(self._states.read(Tile(tile.rows, slice(None))))
        if tile.columns != self._last.columns:
            self._weight_rows = arithmetic.operand(self._weight[tile.columns])
        self._last = tile
        logits = arithmetic.product(self._hidden_rows, self._weight_rows.T)
        if self._is_linear and self._bias is None:
            return logits
        bias = arithmetic.rows_of(None if self._bias is None else self._bias[tile.columns], logits)
        data = {"products": logits, "bias": bias}
        return self._grid.runner.call("head_logits", data, **self._options)[0]

    def start_gradients(self, wanted: Sequence[bool]) -> None:
        hidden, weight = self._parts[:2]
        zeros = self._arithmetic.zeros
        self._valid = allocation.index_on(self._grid.valid, self._arithmetic.device)
        # Sums are never rounded to 16 bits on the way. A weight's is complete after each stretch.
        self._hidden_grad = zeros(hidden.shape) if wanted[0] else None
        self._weight_grad = allocation.zeros_like(weight) if wanted[1] else None
        self._bias_grad = zeros(weight.shape[:1]) if any(wanted[2:]) else None

    def add_gradient(self, tile: Tile, logits: Any, grad: Any) -> None:
        arithmetic = self._arithmetic
        if not self._is_linear:
            data = {"upstream": grad, "logits": logits}
            (grad,) = self._grid.runner.call("head_logits_backward", data, **self._options)
        if self._bias_grad is not None:
            self._bias_grad[tile.columns] += grad.sum(0)
        grad = arithmetic.operand(grad)
        if self._hidden_grad is not None:
            rows = self._hidden_grad.view(-1, self._weight_rows.shape[1])
            rows.index_add_(0, self._valid[tile.rows], arithmetic.product(grad, self._weight_rows))
        if self._weight_grad is not None:
            earlier = self._weight_sum if tile.rows.start else None
            self._weight_sum: Any = arithmetic.product(grad.T, self._hidden_rows, earlier)
            if tile.rows.stop == self._grid.count:
                self._weight_grad[tile.columns] = self._weight_sum

    def gradients(self) -> list[Any]:
        grads = self._hidden_grad, self._weight_grad, self._bias_grad
        pairs = zip(grads, self._parts, strict=False)
        return [None if grad is None else grad.to(part.dtype) for grad, part in pairs]
