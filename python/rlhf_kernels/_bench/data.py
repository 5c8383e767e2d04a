"""Seeded batches."""

import functools
import uuid
from typing import Any

import numpy as np
from numpy.typing import NDArray

import rlhf_kernels as rk

Floats = NDArray[np.float32]
Lengths = NDArray[np.int64]

VOCABULARY = 151_936  # Qwen's


def log_normal(count: int) -> Lengths:
    """Response lengths, of about 2,100 tokens on average and at most 8,192."""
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


def uuids(count: int) -> NDArray[np.object_]:
    rng = np.random.default_rng(5)
    return np.array([str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(count)], object)


def grouped_rewards(count: int) -> tuple[Floats, NDArray[np.object_]]:
    """Rewards and their labels, in shuffled groups of 16."""
    return rewards(count), np.random.default_rng(0).permutation(uuids(count // 16).repeat(16))


def logits_and_tokens(count: int) -> tuple[Floats, NDArray[np.int64]]:
    rng = np.random.default_rng(0)
    logits = 3 * rng.standard_normal((count, VOCABULARY), np.float32)
    return logits, rng.integers(VOCABULARY, size=count)


def head_and_tokens(
    count: int, width: int = 576, vocabulary: int = 49152, seed: int = 0
) -> tuple[Floats, Floats, NDArray[np.int64]]:
    """Hidden states and a weight whose logits are spread as those above; by default SmolLM2's."""
    rng = np.random.default_rng(seed)
    hidden, weight = (
        rng.standard_normal((rows, width), np.float32) for rows in (count, vocabulary)
    )
    weight *= 3 / width**0.5
    return hidden, weight, rng.integers(vocabulary, size=count)


def mask(lengths: Lengths, turn: int | None) -> NDArray[np.bool_]:
    """For packed rows: 2 * turn valid tokens and then `turn` masked ones, or a random fifth."""
    if turn is None:
        return np.random.default_rng(3).random(int(lengths.sum())) < 0.2
    return np.concatenate([np.arange(length) % (3 * turn) < 2 * turn for length in lengths])


def packed(arrays: list[Any], lengths: Lengths) -> list[rk.Ragged]:
    return [rk.Ragged.from_lengths(array, lengths) for array in arrays]


class Batch:
    """Responses of these lengths, with a reward each and `count` arrays of log-probabilities."""

    def __init__(self, lengths: Lengths, count: int) -> None:
        self.lengths, self.rewards = lengths, rewards(len(lengths))
        self.arrays = log_probs(lengths.sum(), count)
        self.rows = packed(self.arrays, lengths)
        self.offsets = np.array(self.rows[0].offsets)

    @functools.cached_property
    def padded(self) -> list[Any]:
        # Copied, because pages of zeros that were never written take no time to read.
        return [rows.to_padded()[0].copy() for rows in self.rows]

    @functools.cached_property
    def valid(self) -> NDArray[np.bool_]:
        """The mask of `padded`."""
        return np.arange(self.lengths.max()) < self.lengths[:, None]
