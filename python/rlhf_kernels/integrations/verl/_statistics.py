"""The pieces that several of verl's metrics share."""

from __future__ import annotations

import math

import torch

import rlhf_kernels as rk

MAX_LOG_RATIO = 20.0


def capped(log_ratios: torch.Tensor) -> torch.Tensor:
    return log_ratios.clamp(-MAX_LOG_RATIO, MAX_LOG_RATIO)


def response_means(rows: rk.Ragged) -> torch.Tensor:
    """An empty response's is 0."""
    means: torch.Tensor = rk.sequence_sum(rows) / torch.from_numpy(rows.lengths.clip(min=1))
    return means


def share(flags: torch.Tensor) -> float:
    return int(flags.count_nonzero()) / len(flags)


def summary(values: torch.Tensor) -> dict[str, float]:
    """The mean is rounded to the values' type, as torch's is."""
    low, high = values.aminmax()
    mean = values.new_tensor(rk.moments(values).mean)
    return {"mean": mean.item(), "max": high.item(), "min": low.item()}


def spread(values: torch.Tensor, around: float) -> dict[str, float]:
    return summary(values) | {
        "std": math.sqrt(rk.moments(values).variance()),
        "max_deviation": (values - around).abs().max().item(),
    }


def prefixed(prefix: str, metrics: dict[str, float]) -> dict[str, float]:
    return {prefix + name: value for name, value in metrics.items()}
