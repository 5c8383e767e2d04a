"""The KL and Jensen-Shannon divergences: what is per position, in float64."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlhf_kernels._logits.batch import Batch, Logits, TileGradient
from rlhf_kernels._logits.grid import Grid, Tile
from rlhf_kernels._logits.softmax import Normaliser, Numbers, Softmax, fold
from rlhf_kernels._torch import memory

# The columns of the kernels' Divergence that follow its two normalisers.
_KL, _REF_KL, _UPSTREAM = 4, 5, 6


@np.errstate(all="ignore")
def exact_kl(batch: Batch, temperature: float, *folds: Any) -> Any:
    """`folds` see the same tiles."""
    softmax = Softmax(batch, temperature, "logits", "ref_logits")
    fold(batch, softmax, *folds)
    mean, (p, q) = softmax.finish()
    state = _state(p, q)
    state[:, _KL] = kl = np.maximum(mean + (q.log_sum - p.log_sum), 0)
    return _differentiable(batch, kl, "exact_kl_backward", state, temperature=temperature)


@np.errstate(all="ignore")
def jsd(batch: Batch, mix: float, temperature: float, *folds: Any) -> Any:
    """It takes two passes, since the mixture needs both normalisers. `folds` see the first."""
    softmax = Softmax(batch, temperature, "logits", "ref_logits")
    fold(batch, softmax, *folds)
    options = {"temperature": temperature, "mix": mix}
    mixture = _Mixture(batch.grid, _state(*softmax.finish().each), options)
    fold(batch, mixture)
    state = memory.to_numpy(mixture.state).astype(np.float64)
    divergence = np.maximum((1 - mix) * state[:, _KL] + mix * state[:, _REF_KL], 0)
    return _differentiable(batch, divergence, "jsd_backward", state, **options)


class _Mixture:
    def __init__(self, grid: Grid, state: Numbers, options: dict[str, float]) -> None:
        self._grid, self.state, self._options = grid, grid.runner.put(state), options

    def add(self, tile: Tile, logits: Logits) -> None:
        self._grid.call("jsd_sums", tile, logits, self.state, **self._options)


def _state(p: Normaliser, q: Normaliser) -> Numbers:
    return np.stack([*p, *q, *np.zeros((3, len(p.peak)))], 1)


def _differentiable(
    batch: Batch, divergence: Numbers, kernel: str, state: Numbers, **options: float
) -> Any:
    grid = batch.grid

    def backward(upstream: Numbers) -> TileGradient:
        filled = state.copy()
        filled[:, _UPSTREAM] = upstream / options["temperature"]
        terms = grid.runner.put(filled)

        def gradient(tile: Tile, logits: Logits, wanted: Sequence[bool]) -> Any:
            grad, ref_grad = wanted
            return grid.call(kernel, tile, logits, terms, grad=grad, ref_grad=ref_grad, **options)

        return gradient

    return batch.differentiable([divergence], backward)[0]
