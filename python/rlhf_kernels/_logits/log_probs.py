"""Log-probabilities, entropy and a top-k list's tail: what is per position, in float64."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlhf_kernels import _core
from rlhf_kernels._logits import reading
from rlhf_kernels._logits.batch import Batch, Logits, TileGradient
from rlhf_kernels._logits.grid import Extension, Grid, Tile, stretches
from rlhf_kernels._logits.picks import Integers, Picks
from rlhf_kernels._logits.softmax import Normaliser, Numbers, Softmax, fold
from rlhf_kernels._torch import products, tensors

_LEAST_TAIL = 1e-7
_PICKS_AT_ONCE = 1 << 16  # a top-p support can have millions


@np.errstate(all="ignore")
def log_probs_and_entropy(batch: Batch, temperature: float, *folds: Any) -> Sequence[Any]:
    """`folds` see the same tiles."""
    grid, has_support = batch.grid, "support" in batch.given
    tokens = reading.read_ids(batch.given["tokens"], "tokens", grid, may_be_single=True)
    is_token, ids = tokens >= 0, tokens if tokens.ndim == 2 else tokens[:, None]
    picks = Picks(grid, _read_support(batch) if has_support else ids)
    of_tokens = picks.find(ids)
    if has_support and (of_tokens < 0).any():
        raise _outside_support(grid, ids, int(of_tokens.argmin()))

    softmax = Softmax(batch, temperature, "logits")
    fold(batch, softmax, picks, *folds)
    found, picked = softmax.finish(), picks.finish()
    entropy, (whole,) = found.entropy, found.each
    peak, log_sum = _normalise(grid, picked, picks.rows(), temperature) if has_support else whole

    def log_probs_of(some: Any) -> Any:
        rows = picks.rows(some)
        return (picked[some] - peak[rows]) / temperature - log_sum[rows]

    log_probs = np.zeros(tokens.shape)
    log_probs[is_token] = log_probs_of(of_tokens)

    # d log p[t] / d z[j] = 1{j = t} - p[j], with p over the support if there is one
    # d entropy / d z[j] = -p[j] * (log p[j] + entropy)
    def backward(from_log_probs: Numbers, from_entropy: Numbers) -> TileGradient:
        slope, from_tokens = from_entropy / temperature, from_log_probs[is_token] / temperature
        total = np.bincount(picks.rows(of_tokens), from_tokens, grid.count)
        terms = np.stack([*whole, slope, slope * entropy + (0 if has_support else total)], 1)
        # A pick's parts nearly cancel at a confident token, so they are added in float64.
        at_picks = np.bincount(of_tokens, from_tokens, len(picked)).astype(np.float64, copy=False)
        for some in stretches(len(picked), _PICKS_AT_ONCE):
            rows, data = picks.rows(some), {"logits": picked[some, None]}
            options = {"state": terms[rows], "temperature": temperature}
            at_picks[some] += Extension().call("softmax_backward", data, **options)[0][:, 0]
            if has_support:
                at_picks[some] -= total[rows] * np.exp(log_probs_of(some))
        dense = _softmax_gradient(grid, terms, temperature)
        values = tensors.as_tensor(grid.runner.put(at_picks))

        def gradient(tile: Tile, logits: Logits, wanted: Sequence[bool]) -> Sequence[Any]:
            grads = dense(tile, logits, wanted)
            picks.write(tile, grads[0], values)
            return grads

        return gradient

    return batch.differentiable([log_probs, entropy], backward)


def _read_support(batch: Batch) -> Integers:
    return reading.read_ids(batch.given["support"], "support", batch.grid, may_be_single=False)


def _softmax_gradient(grid: Grid, terms: Numbers, temperature: float) -> TileGradient:
    """-p * (slope * log p + offset). `terms` has the normaliser, the slope and the offset."""
    state = grid.runner.put(terms)

    def gradient(tile: Tile, logits: Logits, _: Sequence[bool]) -> Any:
        (values,) = logits.values()
        return grid.call(
            "softmax_backward", tile, {"logits": values}, state, temperature=temperature
        )

    return gradient


def _normalise(grid: Grid, picked: Numbers, rows: Integers, temperature: float) -> Normaliser:
    """Over each position's picks alone."""
    peak = np.full(grid.count, -np.inf)
    np.maximum.at(peak, rows, picked)
    sums = np.bincount(rows, np.exp((picked - peak[rows]) / temperature), grid.count)
    if (is_banned := np.isnan(sums)).any():
        place = grid.place(int(is_banned.argmax()))
        raise _core.BadValueError(f"logits are all -inf within support{place}")
    return Normaliser(peak, np.log(sums))


def _outside_support(grid: Grid, ids: Integers, entry: int) -> ValueError:
    row, column = np.argwhere(ids >= 0)[entry]
    return _core.BadValueError(
        f"tokens must be within support, got {ids[row, column]}{grid.place(row)}"
    )


@np.errstate(all="ignore")
def with_tail(log_probs: Any) -> Any:
    # What is left of 1 may be tiny, so the sum needs float64.
    wide = (
        tensors.for_summing(log_probs) if tensors.is_tensor(log_probs) else log_probs.astype(float)
    )
    batch = Batch({"log_probs": wide})
    grid, softmax = batch.grid, Softmax(batch, 1.0, "log_probs")
    fold(batch, softmax)
    _, ((peak, log_sum),) = softmax.finish(may_be_empty=True)
    left = -np.expm1(peak + log_sum)
    share = np.where(left > _LEAST_TAIL, 1 / left, 0)

    # d tail / d log_probs[j] = -exp(log_probs[j]) / left
    def backward(upstream: Numbers) -> TileGradient:
        terms = np.zeros((grid.count, 4))
        terms[:, 3] = upstream[:, 0] * share
        return _softmax_gradient(grid, terms, 1.0)

    (tail,) = batch.differentiable([np.log(np.maximum(left, _LEAST_TAIL))[:, None]], backward)
    both = tensors.concatenate([wide, tail], -1)
    if products.is_float64(log_probs):
        return both
    return both.float() if tensors.is_tensor(both) else both.astype(np.float32)
