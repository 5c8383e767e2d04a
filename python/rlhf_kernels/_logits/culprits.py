"""Finds why a position has no softmax. The kernels only show that it has none."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels import _core
from rlhf_kernels._logits.batch import Batch
from rlhf_kernels._logits.grid import Grid
from rlhf_kernels._torch import memory


def refuse_position(batch: Batch, row: int) -> ValueError:
    """The error for a valid position. It reads that position's logits again."""
    whole = batch.grid
    alone = whole.scatter(np.arange(whole.count) == row, bool)
    grid = Grid((*whole.positions, whole.vocabulary), alone, whole.runner, False)
    tiles = [logits for _, logits in batch.sweep(grid)]
    for name in tiles[0]:
        logits = np.concatenate([_numbers(tile[name][0]) for tile in tiles])
        if (wrong := np.flatnonzero(~(logits < np.inf))).size:
            entry = int(wrong[0])
            return _core.BadValueError(
                _in_head(batch, name, grid, entry)
                or f"{name} must be finite or -inf, got {logits[entry]}{grid.place(0)} "
                f"(vocabulary entry {entry})"
            )
        if logits.max() == -np.inf:
            return _core.BadValueError(f"{name} are all -inf{grid.place(0)}")
    return ValueError(
        "temperature is beyond the range of the logits' type, or the logits changed during the call"
    )


def _in_head(batch: Batch, name: str, grid: Grid, entry: int) -> str | None:
    """The message for the number that spoiled a head's logit, unless that only overflowed."""
    position = tuple(int(index[0]) for index in grid.indices)[: len(grid.positions)]
    for part, index, place in [
        (f"{name}.hidden", position, grid.place(0)),
        (f"{name}.weight", (entry,), f" at vocabulary entry {entry}"),
    ]:
        if part in batch.arrays:
            values = _numbers(memory.readable(batch.arrays[part], part)[index])
            if (wrong := np.flatnonzero(~np.isfinite(values))).size:
                return f"{part} must be finite, got {values[wrong[0]]}{place} (feature {wrong[0]})"
    if (part := f"{name}.bias") in batch.arrays:
        value = _numbers(memory.readable(batch.arrays[part], part)[entry])
        if not value < np.inf:
            return f"{part} must be finite or -inf, got {value} at vocabulary entry {entry}"
    return None


def _numbers(values: object) -> NDArray[np.float64]:
    return memory.to_numpy(values).astype(np.float64)
