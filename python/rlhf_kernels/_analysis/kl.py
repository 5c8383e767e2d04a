"""Each response's KL, and what `shape` computes from it."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import rlhf_kernels as rk
from rlhf_kernels._rollouts.chunk import Chunk, RolloutError
from rlhf_kernels._rollouts.reading import Reading


def shaped(
    reading: Reading, settle: Callable[[dict[str, float]], dict[str, float]]
) -> rk.AdaptiveKLResult:
    """`settle` turns the settings that the file holds into those to use."""
    rewards, kls, steps = [], [], set()
    for _, chunk in reading:
        settings = settle(chunk.settings)
        for row in np.flatnonzero(np.isnan(chunk.columns["reward"]))[:1]:
            raise RolloutError(f"{chunk.place(row)}: reward must be a number, got null or NaN")
        rewards.append(chunk.columns["reward"])
        kls.append(response_kl(chunk))
        steps.update(chunk.columns.get("step", ()))
    if len(steps) > 1:
        cause = f"{len(steps):,} steps are pooled as one batch"
        warnings.warn(f"{cause}; report takes the next beta from the last alone", stacklevel=1)
    # Each response becomes one token that carries its whole KL, so that the public function
    # takes the mean, moves beta and rounds.
    kl = np.concatenate(kls)[:, None]
    return rk.adaptive_kl_penalized_reward(
        np.concatenate(rewards), kl, np.zeros_like(kl), **settings
    )


def response_kl(chunk: Chunk) -> NDArray[np.float64]:
    """Each response's unrounded KL, bit for bit as `adaptive_kl_penalized_reward` has it on lists.

    The rows go in as lists of float64 arrays, because `sequence_kl` adds those from left to right.
    Any other order can tip a tie in the fourth decimal.
    """
    policy, reference = chunk.columns["log_probs_policy"], chunk.columns["log_probs_reference"]
    kl: NDArray[np.float64] = rk.sequence_kl(_as_list(policy), _as_list(reference))
    for row in np.flatnonzero(~np.isfinite(kl))[:1]:
        raise RolloutError(f"{chunk.place(row)}: the KL overflows float64")
    return kl


def _as_list(rows: rk.Ragged) -> list[NDArray[Any]]:
    return list(rows.with_values(rows.values.astype(np.float64, copy=False)))
