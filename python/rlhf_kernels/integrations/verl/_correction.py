"""verl's rollout correction, on the valid tokens alone: its diagnostics, weights and rejection."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

import rlhf_kernels as rk
from rlhf_kernels.integrations._swapping import HandBack
from rlhf_kernels.integrations.verl._metrics import (
    MAX_LOG_RATIO,
    capped,
    prefixed,
    response_means,
    share,
    spread,
    summary,
)
from rlhf_kernels.integrations.verl._tensors import ValidTokens, give, take_log_probs
from rlhf_kernels.integrations.verl._unpadded import rows_of

# Not `rejection_mask` or `token_kl`, which are more exact: only with verl's rounding does every
# token fall on the same side of a threshold as in verl.
_DIVERGENCES = {
    "k1": lambda d: -d,
    "k2": lambda d: 0.5 * d**2,
    "k3": lambda d: np.exp(d) - 1.0 - d,
}


def compute_offpolicy_metrics(
    old_log_prob: Tensor, rollout_log_prob: Tensor, response_mask: Tensor
) -> dict[str, float]:
    _, trainer, sampler = _pack(old_log_prob, rollout_log_prob, response_mask)
    return _diagnostics(trainer, sampler)


def compute_rollout_correction_and_rejection_mask(
    old_log_prob: Tensor,
    rollout_log_prob: Tensor,
    response_mask: Tensor,
    rollout_is: str | None = None,
    rollout_is_threshold: str | float | None = 2.0,
    rollout_is_batch_normalize: bool = False,
    rollout_rs: str | None = None,
    rollout_rs_threshold: str | float | None = None,
) -> tuple[Any, Tensor, dict[str, float]]:
    from verl import DataProto

    tokens, trainer, sampler = _pack(old_log_prob, rollout_log_prob, response_mask)
    diagnostics = _diagnostics(trainer, sampler)
    weighted = None
    metrics: dict[str, float] = {}
    if rollout_is is not None and rollout_is_threshold is not None:
        options = rollout_is, rollout_is_threshold, rollout_is_batch_normalize
        weights, metrics = _weigh(trainer - sampler, *options)
        column = give(tokens.unpack(weights), response_mask)
        weighted = DataProto.from_dict({"rollout_is_weights": column})
    if rollout_rs is None:
        rows = rows_of(response_mask)  # nothing ever changes those
        mask = response_mask.clone() if rows is None else rows
    else:
        kept, rejection_metrics = _reject(trainer - sampler, rollout_rs, rollout_rs_threshold)
        mask = tokens.unpack(kept.to(response_mask.dtype))
        metrics |= rejection_metrics
    return weighted, give(mask, response_mask), prefixed("rollout_corr/", metrics | diagnostics)


def _pack(
    trainer: Tensor, sampler: Tensor, mask: Tensor
) -> tuple[ValidTokens, rk.Ragged, rk.Ragged]:
    trainer, sampler, mask = take_log_probs(trainer, sampler, mask)
    tokens = ValidTokens(mask)
    return tokens, tokens.pack(trainer), tokens.pack(sampler)


def _diagnostics(trainer: rk.Ragged, sampler: rk.Ragged) -> dict[str, float]:
    found = rk.mismatch(trainer, sampler)
    is_far = found["max_abs_log_ratio"] > MAX_LOG_RATIO
    if is_far and (trainer - sampler).values.max() > MAX_LOG_RATIO:
        raise HandBack("a log-ratio is above the cap, which verl's k3 does not have")
    # Log-perplexities. In every mean over responses, verl counts the empty ones too.
    training, rollout = -response_means(trainer), -response_means(sampler)
    gap = training - rollout
    metrics = {
        "training_ppl": training.exp().mean(),
        "training_log_ppl": training.mean(),
        "kl": found["kl"],
        "k3_kl": found["k3"],
        "rollout_ppl": rollout.exp().mean(),
        "rollout_log_ppl": rollout.mean(),
        "log_ppl_diff": gap.mean(),
        "log_ppl_abs_diff": gap.abs().mean(),
        "log_ppl_diff_max": gap.max(),
        "log_ppl_diff_min": gap.min(),
        "ppl_ratio": gap.exp().mean(),
        "chi2_token": found["chi2_token"],
        "chi2_seq": found["chi2_sequence"] * (trainer.lengths > 0).mean(),
    }
    return {name: float(value) for name, value in metrics.items()}


def _weigh(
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


def _reject(
    log_ratios: rk.Ragged, options: Any, thresholds: Any
) -> tuple[Tensor, dict[str, float]]:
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
