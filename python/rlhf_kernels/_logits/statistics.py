"""What trainers log about each position's logits. Each rides along on another function's pass."""

from __future__ import annotations

import numpy as np

from rlhf_kernels._logits.batch import Batch, Logits
from rlhf_kernels._logits.grid import Tile
from rlhf_kernels._logits.softmax import Numbers, Softmax


class Summary:
    """On the CPU only."""

    def __init__(self, batch: Batch, temperature: float) -> None:
        self._grid, self._temperature = batch.grid, temperature
        self._state = np.tile([0, -np.inf, 0], (batch.grid.count, 1))

    def add(self, tile: Tile, logits: Logits) -> None:
        self._grid.call("logit_summary", tile, logits, self._state, first_id=tile.columns.start)

    def mean_logit(self) -> Numbers:
        sums: Numbers = self._state[:, 0]
        return sums / (self._grid.vocabulary * self._temperature)

    def most_likely(self) -> Numbers:
        """The lowest id among equals."""
        return self._state[:, 2]


class Collision:
    """The chance that two samples are the same token: the sum of p squared."""

    def __init__(self, batch: Batch, temperature: float) -> None:
        self._both = [Softmax(batch, x, "logits") for x in (temperature, temperature / 2)]

    def add(self, tile: Tile, logits: Logits) -> None:
        for softmax in self._both:
            softmax.add(tile, logits)

    def log_chance(self) -> Numbers:
        plain, squared = (softmax.finish().each[0].log_sum for softmax in self._both)
        return squared - 2 * plain
