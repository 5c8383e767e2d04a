"""Seeded batches."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import rlhf_kernels as rk

Floats = NDArray[np.float32]
Lengths = NDArray[np.int64]


def log_normal(count: int) -> Lengths:
    """Response lengths; 8,192 of them make the large batch, of about 17M tokens."""
    return np.random.default_rng(0).lognormal(7.35, 0.8, count).clip(1, 8192).astype(np.int64)


def uniform(count: int, low: int, high: int) -> Lengths:
    return np.random.default_rng(0).integers(low, high + 1, count)


def log_probs(size: int, count: int) -> list[Floats]:
    """The log-probabilities of the same tokens under `count` nearby policies."""
    rng = np.random.default_rng(1)
    first = -rng.standard_exponential(size, np.float32)
    return [first, *(first + 0.2 * rng.standard_normal(size, np.float32) for _ in range(count - 1))]


def rewards(count: int) -> Floats:
    return np.random.default_rng(2).standard_normal(count, np.float32)


def packed(arrays: list[Any], lengths: Lengths) -> list[rk.Ragged]:
    return [rk.Ragged.from_lengths(array, lengths) for array in arrays]


def padded(lengths: Lengths, count: int) -> tuple[list[Floats], NDArray[np.bool_]]:
    pairs = [rows.to_padded() for rows in packed(log_probs(lengths.sum(), count), lengths)]
    return [array for array, _ in pairs], pairs[0][1]


def mask(lengths: Lengths, turn: int | None) -> NDArray[np.bool_]:
    """For packed rows: 2 * turn valid tokens and then `turn` masked ones, or a random fifth."""
    if turn is None:
        return np.random.default_rng(3).random(int(lengths.sum())) < 0.2
    return np.concatenate([np.arange(length) % (3 * turn) < 2 * turn for length in lengths])
