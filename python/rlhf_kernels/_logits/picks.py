"""The few logits of each position that a call names by their ids.

They are picked from the tiles. A dot product of their own would round differently, and could give a
log-prob above 0.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._logits.batch import Logits
from rlhf_kernels._logits.grid import Grid, Tile
from rlhf_kernels._torch import memory, tensors

Integers = NDArray[np.int64]


class Picks:
    """Each distinct pair of a valid position and an id, in the order of the tiles.

    Args:
        ids: A row for each valid position, padded with -1.
    """

    def __init__(self, grid: Grid, ids: Integers) -> None:
        self._grid = grid
        keys = self._keys(ids)
        keys.sort()
        self._sorted = np.concatenate([keys[:1], keys[1:][keys[1:] != keys[:-1]]])
        self._beside_tiles = grid.runner.put(self._sorted)
        self._found: Any = None

    def rows(self, some: Any = ...) -> Integers:
        """The valid position of each pick, or of `some` of them."""
        rows: Integers = self._sorted[some] // self._grid.width % max(self._grid.count, 1)
        return rows

    def _key(self, rows: Any, ids: Any) -> Any:
        """Orders by the stretch of the vocabulary, then by the row, then by the id."""
        width = self._grid.width
        return (ids // width * (self._grid.count - 1) + rows) * width + ids

    def _keys(self, ids: Integers) -> Any:
        is_id = ids >= 0
        return self._key(np.arange(len(ids)).repeat(is_id.sum(1)), ids[is_id])

    def find(self, ids: Integers) -> Integers:
        """For each entry of `ids` that is no padding, in order: its pick, or -1."""
        keys = self._keys(ids)
        at, after = self._sorted.searchsorted(keys), self._sorted.searchsorted(keys, "right")
        return np.where(at < after, at, -1)

    def _within(self, tile: Tile) -> tuple[slice, tuple[Any, ...]]:
        """A tile's picks, and their places in it."""
        grid = self._grid
        bounds = [self._key(row, tile.columns.start) for row in (tile.rows.start, tile.rows.stop)]
        picks = slice(*self._sorted.searchsorted(bounds).tolist())
        places = self._beside_tiles[picks] - bounds[0]
        rows, columns = places // grid.width, places % grid.width
        if not grid.is_whole:
            return picks, (rows, columns)
        return picks, (*(index[rows] for index in grid.indices[: len(grid.positions)]), columns)

    def add(self, tile: Tile, logits: Logits) -> None:
        # One array for all tiles: a small one left by each would stop malloc reusing their memory.
        picks, index = self._within(tile)
        found, count = logits["logits"][index], len(self._sorted)
        if self._found is None:
            is_tensor = tensors.is_tensor(found)
            self._found = found.new_empty(count) if is_tensor else np.empty(count, found.dtype)
        self._found[picks] = found

    def finish(self) -> NDArray[np.float64]:
        """Each pick's logit."""
        found, self._found = self._found, None
        return np.zeros(0) if found is None else memory.to_numpy(found).astype(np.float64)

    def write(self, tile: Tile, grad: Any, values: Any) -> None:
        """Set the picks of a tile's gradient, from a tensor with a value for every pick."""
        picks, index = self._within(tile)
        grad[index] = values[picks].to(grad.dtype)
