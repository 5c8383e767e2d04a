"""verl's `rollout_is`: truncated importance weights, and their metrics."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

import rlhf_kernels as rk
from rlhf_kernels.integrations._refusals import HandBack
from rlhf_kernels.integrations.verl._statistics import (
    MAX_LOG_RATIO,
    capped,
    prefixed,
    response_means,
    share,
    spread,
    summary,
)


def weigh(
    log_ratios: rk.Ragged, level: str, threshold: str | float, normalizes: bool
) -> tuple[Tensor, dict[str, float]]:
    """The weight of each valid token. Two bounds zero what is outside; one is a cap."""
    from verl.trainer.ppo.rollout_corr_helper import _parse_rollout_is_threshold

    if level not in ("token", "sequence"):
        raise HandBack(f"rollout_is is {level!r}")
    if normalizes and torch.distributed.is_available() and torch.distributed.is_initialized():
        raise HandBack("the weights are normalised over several ranks")
    high, band_low = _parse_rollout_is_threshold(threshold)
    low = 1 / high if band_low is None else band_low

    # Not `importance_weights`: it compares logarithms, so a few tokens in a million would fall on
    # the other side of a bound than in verl.
    sums = rk.sequence_sum(log_ratios)
    if level == "token":
        raw = np.exp(log_ratios.with_values(capped(log_ratios.values)))
    else:
        raw = rk.to_tokens(capped(sums).exp(), log_ratios)
    above, below = raw.values > high, raw.values < low
    if band_low is None:
        weights = raw.values.clamp(max=high)
    else:
        weights = raw.values.masked_fill(above | below, 0)

    metrics = summary(weights)
    if level == "sequence":  # of the responses, and before any bound
        above, below = sums > math.log(high), sums < math.log(low)
        metrics["max"] = sums.max().clamp(max=MAX_LOG_RATIO).exp().item()
        metrics["min"] = sums.min().exp().item()
    moments = rk.moments(weights)
    if not (mean_square := moments.variance(0) + moments.mean**2):
        raise HandBack("every weight is 0")
    means, raw_means = response_means(raw.with_values(weights)), response_means(raw)
    metrics |= {
        "ratio_fraction_high": share(above),
        "ratio_fraction_low": share(below),
        "std": math.sqrt(moments.variance(0)),
        "eff_sample_size": (moments.mean + 1e-8) ** 2 / mean_square,
        **prefixed("seq_", spread(means, around=1)),
        "seq_fraction_high": share(raw_means > high),
        "seq_fraction_low": share(raw_means < low),
    }
    if band_low is not None:
        metrics["oob_ratio"] = share(weights == 0)
    if normalizes:
        mean = moments.mean if level == "token" else rk.moments(means[raw.lengths > 0]).mean
        metrics["batch_norm_factor"] = factor = mean if mean > 1e-8 else 1.0
        weights /= factor
    return weights, prefixed("rollout_is_", metrics)
