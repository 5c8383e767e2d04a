"""A call's valid positions by its vocabulary, cut into tiles; and where their kernels run."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels import _core
from rlhf_kernels._call.run import run

# A matrix product runs at full speed on a tile only if both of its sides are long. A width that is
# a power of two is slower, since its rows compete for the same cache sets.
TILE_ROWS, TILE_COLUMNS = 2048, 1152
DEVICE_COLUMNS = 4 * TILE_COLUMNS  # there each of a tile's operations has a launch to pay for


class Tile(NamedTuple):
    rows: slice  # of the valid positions
    columns: slice  # of the vocabulary


class Extension:
    """Runs the kernels of `_core`. `_torch.tile_kernels.OnDevice` has the same methods."""

    def put(self, array: Any) -> Any:
        return array

    def call(self, kernel: str, data: dict[str, Any], **options: Any) -> Any:
        return run(getattr(_core, kernel), data, **options)


def runner_for(device: Any) -> Any:
    """`device` is None for the CPU."""
    if device is None:
        return Extension()
    from rlhf_kernels._torch.tile_kernels import OnDevice  # it imports torch

    return OnDevice(device)


class Grid:
    """What is per position here has one row for each valid one, in order.

    Args:
        shape: That of the logits.
        mask: Bools, in the shape of the positions.
        are_arrays: False beside a head. Otherwise the extension reads the logits as one tile.
    """

    def __init__(
        self, shape: tuple[int, ...], mask: NDArray[Any] | None, runner: Any, are_arrays: bool
    ) -> None:
        self.positions, self.vocabulary = shape[:-1], shape[-1]
        self.mask, self.runner = mask, runner
        self.valid = np.arange(math.prod(self.positions)) if mask is None else np.flatnonzero(mask)
        self.count = len(self.valid)
        # For each axis, the index of each valid position.
        self.indices = np.unravel_index(self.valid, self.positions or (1,))
        self.are_arrays, on_host = are_arrays, isinstance(runner, Extension)
        self.is_whole = are_arrays and on_host
        if self.is_whole:
            self.height, self.width = max(self.count, 1), self.vocabulary
        else:
            self.height, self.width = TILE_ROWS, TILE_COLUMNS if on_host else DEVICE_COLUMNS
            if are_arrays:  # no weight is read, so fewer rows can be longer
                self.width *= max(TILE_ROWS // max(self.count, 1), 1)
        # Down each stretch of the vocabulary in turn, so that a weight's rows are needed once.
        self.tiles = [
            Tile(rows, columns)
            for columns in stretches(self.vocabulary, self.width)
            for rows in stretches(self.count, self.height)
        ]

    def call(
        self, kernel: str, tile: Tile, data: dict[str, Any], state: Any, **options: Any
    ) -> Any:
        """Run a kernel on a tile. `state` has a row for each valid position, and has been `put`."""
        if self.is_whole and self.mask is not None:
            data = data | {"mask": self.mask}
        return self.runner.call(kernel, data, state=state[tile.rows], **options)

    def gather(self, array: NDArray[Any]) -> NDArray[Any]:
        """The valid positions of an array whose first axes are the positions. It may be a view."""
        rest = array.shape[len(self.positions) :]
        rows = array.reshape(math.prod(self.positions), *rest)
        return rows if self.mask is None else rows[self.valid]

    def scatter(self, rows: NDArray[Any], dtype: Any) -> NDArray[Any]:
        """The inverse, with zeros at the other positions."""
        array = np.zeros((math.prod(self.positions), *rows.shape[1:]), dtype)
        array[self.valid] = rows
        return array.reshape(self.positions + rows.shape[1:])

    def place(self, row: int) -> str:
        """A valid position, for a message."""
        return place_of(int(self.valid[row]), self.positions)


def place_of(position: int, positions: tuple[int, ...]) -> str:
    index = list(map(int, np.unravel_index(position, positions)))
    if len(index) == 2:
        return f" at response {index[0]}, token {index[1]}"
    return f" at position {index}" if index else ""


def stretches(size: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]
