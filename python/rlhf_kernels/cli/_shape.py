"""`rlhf-kernels shape`: adaptive KL shaping of a file of any size."""

from __future__ import annotations

import argparse
import json
from collections.abc import Mapping

import numpy as np

import rlhf_kernels as rk
from rlhf_kernels._analysis.kl import response_kl
from rlhf_kernels._rollouts.chunk import RolloutError
from rlhf_kernels.cli._reading import Reading

_NEEDED = ("reward", "log_probs_policy", "log_probs_reference")
_FLAGS = {"beta": "--beta", "kl_target": "--kl-target", "beta_update_factor": "--factor"}


def run(arguments: argparse.Namespace) -> str:
    rewards, kls = [], []
    settings: dict[str, float] = {}
    reading = Reading(arguments, [arguments.file], (*_NEEDED, "mask"), needed=_NEEDED)
    for _, chunk in reading:
        settings = kl_settings(arguments, chunk.settings)
        for name in ("beta", "kl_target"):
            if name not in settings:
                raise ValueError(f"shape needs {_FLAGS[name]}")
        for row in np.flatnonzero(np.isnan(chunk.columns["reward"]))[:1]:
            raise RolloutError(f"{chunk.place(row)}: reward must be a number, got null or NaN")
        rewards.append(chunk.columns["reward"])
        kls.append(response_kl(chunk))
    # Each response becomes one token that carries its whole KL, so that the public function
    # takes the mean, moves beta and rounds.
    kl = np.concatenate(kls)[:, None]
    result = rk.adaptive_kl_penalized_reward(
        np.concatenate(rewards), kl, np.zeros_like(kl), **settings
    )
    try:
        print(json.dumps(result, allow_nan=False))
    except ValueError:
        raise ValueError("a result overflows float64: beta or a KL is too large") from None
    return reading.account()


def kl_settings(arguments: argparse.Namespace, in_file: Mapping[str, float]) -> dict[str, float]:
    """The scalar arguments of adaptive KL shaping, checked. A flag wins over the file."""
    flags = {name: getattr(arguments, name) for name in _FLAGS}
    settings = {**in_file, **{name: value for name, value in flags.items() if value is not None}}
    # A call on one empty response checks their ranges now, before a long file is read in vain.
    rk.adaptive_kl_penalized_reward([0], [[]], [[]], **{"beta": 0, "kl_target": 1, **settings})
    return settings
