"""`rlhf-kernels shape`: the main job on a file of any size."""

from __future__ import annotations

import argparse
import json
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

import rlhf_kernels as rk
from rlhf_kernels._rollouts.chunk import Chunk, RolloutError
from rlhf_kernels.cli import _files

_NEEDED = ("reward", "log_probs_policy", "log_probs_reference")
_FLAGS = {"beta": "--beta", "kl_target": "--kl-target", "beta_update_factor": "--factor"}


def run(arguments: argparse.Namespace) -> None:
    rewards, kls = [], []
    settings: dict[str, float] = {}
    for chunk in _files.read(arguments.file, arguments.column, (*_NEEDED, "mask"), _NEEDED):
        settings = kl_settings(arguments, chunk.settings)
        for name in ("beta", "kl_target"):
            if name not in settings:
                raise ValueError(f"shape needs {_FLAGS[name]}")
        for row in np.flatnonzero(np.isnan(chunk.columns["reward"]))[:1]:
            raise RolloutError(f"{chunk.place(row)}: reward must be a number, got null or NaN")
        rewards.append(chunk.columns["reward"])
        kls.append(response_kl(chunk))
    # Each response becomes one token that carries its whole KL, so the main job itself takes the
    # mean, moves beta and rounds.
    kl = np.concatenate(kls)[:, None]
    result = rk.adaptive_kl_penalized_reward(
        np.concatenate(rewards), kl, np.zeros_like(kl), **settings
    )
    try:
        print(json.dumps(result, allow_nan=False))
    except ValueError:
        raise ValueError("a result overflows float64: beta or a KL is too large") from None


def kl_settings(arguments: argparse.Namespace, in_file: Mapping[str, float]) -> dict[str, float]:
    """The main job's scalar arguments, checked. A flag wins over the file."""
    flags = {name: getattr(arguments, name) for name in _FLAGS}
    settings = {**in_file, **{name: value for name, value in flags.items() if value is not None}}
    # The main job knows the valid ranges; asking it now saves reading a long file in vain.
    rk.adaptive_kl_penalized_reward([0], [[]], [[]], **{"beta": 0, "kl_target": 1, **settings})
    return settings


def response_kl(chunk: Chunk) -> NDArray[np.float64]:
    """Each response's unrounded KL, bit for bit as the main job has it on lists.

    `sequence_kl` adds in vector lanes, which can tip a tie in the fourth decimal; `bincount` adds
    from left to right.
    """
    policy, reference = chunk.columns["log_probs_policy"], chunk.columns["log_probs_reference"]
    with np.errstate(over="ignore"):
        log_ratios = np.subtract(policy.values, reference.values, dtype=np.float64)
    rows = np.repeat(np.arange(chunk.size), policy.lengths)
    kl = np.bincount(rows, log_ratios, chunk.size).astype(np.float64)
    for row in np.flatnonzero(~np.isfinite(kl))[:1]:
        raise RolloutError(f"{chunk.place(row)}: the KL overflows float64")
    return kl
