"""verl's `rollout_rs`: which tokens and responses are rejected, and its metrics."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

import rlhf_kernels as rk
from rlhf_kernels.integrations._refusals import HandBack
from rlhf_kernels.integrations.verl._statistics import (
    capped,
    prefixed,
    response_means,
    share,
    spread,
    summary,
)

# Not `rejection_mask` or `token_kl`, which are more exact: only with verl's rounding does every
# token fall on the same side of a threshold as in verl.
_DIVERGENCES = {
    "k1": lambda d: -d,
    "k2": lambda d: 0.5 * d**2,
    "k3": lambda d: np.exp(d) - 1.0 - d,
}


def reject(log_ratios: rk.Ragged, options: Any, thresholds: Any) -> tuple[Tensor, dict[str, float]]:
    """Whether each valid token stays. `options` is like "token_k1,seq_max_k2"."""
    from verl.trainer.ppo import rollout_corr_helper as verl

    listed = options.split(",") if isinstance(options, str) else []
    names = list(dict.fromkeys(filter(None, map(str.strip, listed))))
    if not names or not verl.SUPPORTED_ROLLOUT_RS_OPTIONS.issuperset(names):
        raise HandBack(f"rollout_rs is {options!r}")
    if thresholds is None:
        raise HandBack("rollout_rs has no threshold")
    lengths = log_ratios.lengths
    rows = rk.Ragged.from_lengths(capped(log_ratios.values), lengths[lengths > 0])
    rejected = torch.zeros(len(rows.values), dtype=torch.bool)
    metrics: dict[str, float] = {}
    for name, bounds in verl._parse_rollout_rs_thresholds(names, thresholds).items():
        outside, found = _judge(rows, name, bounds["lower"], bounds["upper"])
        found |= _masked(rows.with_values(outside), len(rows))
        metrics |= prefixed(f"{name}_", found)
        rejected |= outside
    metrics |= _masked(rows.with_values(rejected), len(lengths))  # empty responses count here
    return ~rejected, prefixed("rollout_rs_", metrics)


def _judge(
    log_ratios: rk.Ragged, name: str, lower: float | None, upper: float
) -> tuple[Tensor, dict[str, float]]:
    """The tokens that one option rejects. Only k1 has a lower bound, and its bounds are ratios."""
    level, _, divergence = name.rpartition("_")
    low, high = (-math.inf, upper) if lower is None else (math.log(lower), math.log(upper))
    rows = _DIVERGENCES[divergence](log_ratios)
    if level == "seq_sum":
        by_response = rk.sequence_sum(rows)
    elif level == "seq_max":
        by_response = _over_responses(np.maximum, rows)
    else:
        by_response = response_means(rows)
    by_token = (rows if level == "token" else rk.to_tokens(by_response, rows)).values
    judged = by_token if level == "token" else by_response
    held = by_token.clamp(0.0 if lower is None else low, high)
    metrics = {
        **summary(by_token),
        "fraction_high": share(judged > high),
        "fraction_low": share(judged < low),
        "std": math.sqrt(rk.moments(held).variance(0)),
        **prefixed("seq_", spread(by_response, around=0)),
        "seq_fraction_high": share(by_response > high),
    }
    if lower is not None:
        metrics["seq_fraction_low"] = share(by_response < low)
    return (by_token < low) | (by_token > high), metrics


def _masked(rejected: rk.Ragged, responses: int) -> dict[str, float]:
    touched = int(_over_responses(np.logical_or, rejected).count_nonzero())
    return {"masked_fraction": share(rejected.values), "seq_masked_fraction": touched / responses}


def _over_responses(ufunc: np.ufunc, rows: rk.Ragged) -> Tensor:
    """No row may be empty."""
    return torch.from_numpy(ufunc.reduceat(rows.values.numpy(), rows.offsets[:-1]))
