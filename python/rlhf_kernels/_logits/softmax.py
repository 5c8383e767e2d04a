"""Each position's softmax, summed up as the tiles of its logits go by."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._logits.batch import Batch, Logits
from rlhf_kernels._logits.culprits import refuse_position
from rlhf_kernels._logits.grid import Tile
from rlhf_kernels._torch import memory

Numbers = NDArray[np.float64]


class Normaliser(NamedTuple):
    """log softmax = z - log_sum, where z = (logit - peak) / temperature."""

    peak: Numbers
    log_sum: Numbers


class Softmaxes(NamedTuple):
    mean: Numbers  # under the first: of its z, less the second's z if there is one
    each: list[Normaliser]

    @property
    def entropy(self) -> Numbers:
        """Of one alone."""
        return self.each[0].log_sum - self.mean


class Softmax:
    """Of the argument of logits with that name, or of two such arguments side by side."""

    def __init__(self, batch: Batch, temperature: float, *names: str) -> None:
        self._batch, self._temperature, self._names = batch, temperature, names
        self._state = batch.grid.runner.put(np.zeros((batch.grid.count, 2 * len(names) + 2)))

    def add(self, tile: Tile, logits: Logits) -> None:
        kernel = "softmax_sums" if len(self._names) == 1 else "exact_kl_sums"
        data = dict(zip(("logits", "ref_logits"), map(logits.get, self._names), strict=False))
        self._batch.grid.call(kernel, tile, data, self._state, temperature=self._temperature)

    def finish(self, *, may_be_empty: bool = False) -> Softmaxes:
        """Raises for NaN or +inf, and for nothing but -inf unless a position `may_be_empty`."""
        columns: Any = memory.to_numpy(self._state).T.astype(np.float64, copy=False)
        count = len(self._names)
        peaks, sums = columns[:count], columns[count:-2]
        if not (is_sound := sums >= 0 if may_be_empty else sums > 0).all():
            raise refuse_position(self._batch, int(is_sound.all(0).argmin()))
        mean, log_sums = np.where(columns[-1], np.inf, columns[-2] / sums[0]), np.log(sums)
        return Softmaxes(mean, [Normaliser(peaks[at], log_sums[at]) for at in range(count)])


def fold(batch: Batch, *folds: Any) -> None:
    """One pass, in which each tile goes to the `add` of each of them."""
    for tile, logits in batch.sweep():
        for each in folds:
            each.add(tile, logits)
        logits.clear()  # frees the tile before the next is made
