"""Each response's KL."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

import rlhf_kernels as rk
from rlhf_kernels._rollouts.chunk import Chunk, RolloutError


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
    values = rows.values.astype(np.float64, copy=False)
    return [values[start:end] for start, end in itertools.pairwise(rows.offsets.tolist())]
