"""The metrics that verl's driver takes over a whole batch's tokens, and the pieces they share."""

from __future__ import annotations

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

import rlhf_kernels as rk
from rlhf_kernels.integrations._swapping import HandBack
from rlhf_kernels.integrations.verl._tensors import ValidTokens, narrow, take, take_log_probs

MAX_LOG_RATIO = 20.0


def agg_loss(
    original: Callable[..., Any],
    loss_mat: torch.Tensor,
    loss_mask: torch.Tensor,
    loss_agg_mode: str,
    dp_size: int = 1,
    batch_num_tokens: int | None = None,
    global_batch_size: int | None = None,
    loss_scale_factor: int | None = None,
) -> Any:
    """Each of verl's modes needs only the mean loss and the length of every response."""
    losses, mask = take(loss_mat, loss_mask)
    mask = narrow(mask)
    lengths = rk.sequence_lengths(losses, mask=mask)
    means = rk.sequence_sum(losses, mask=mask) / lengths.clamp(min=1)
    scale = loss_mask.shape[-1] if loss_scale_factor is None else loss_scale_factor
    options = loss_agg_mode, dp_size, batch_num_tokens, global_batch_size, scale
    return original(means[:, None], lengths[:, None], *options)


def calculate_debug_metrics(data: Any) -> dict[str, float]:
    batch = data.batch
    if "response_mask" not in batch or batch["response_mask"].shape != batch["responses"].shape:
        raise HandBack("the batch has no mask of its responses")
    names = "old_log_probs", "rollout_log_probs", "response_mask"
    *columns, mask = take_log_probs(*(batch[name] for name in names))
    trainer, sampler = map(ValidTokens(mask).pack, columns)
    found = rk.mismatch(trainer, sampler)
    if found["max_prob_gap"] > 1:
        raise HandBack("a log-prob is above 0")  # `mismatch` caps what it exponentiates
    gaps = rk.moments(abs(np.exp(trainer.values.numpy()) - np.exp(sampler.values.numpy())))
    return {
        "training/rollout_probs_diff_valid": 1,
        "training/rollout_probs_diff_max": found["max_prob_gap"],
        "training/rollout_probs_diff_mean": found["mean_prob_gap"],
        "training/rollout_probs_diff_std": math.sqrt(gaps.variance()),
        "training/rollout_actor_probs_pearson_corr": found["correlation"],
    }


def compute_data_metrics(original: Callable[..., Any], batch: Any, use_critic: bool = True) -> Any:
    """We take the metrics over tokens. The original takes those over responses, from their sums."""
    columns = dict(batch.batch.items())
    names = ["advantages", "returns", "values"] if use_critic else ["advantages", "returns"]
    *taken, mask = take(*(columns[name] for name in (*names, "response_mask")))
    tokens = ValidTokens(mask)
    valid = {name: tokens.pack(x).values for name, x in zip(names, taken, strict=True)}
    ours: dict[str, float] = {}
    for name, values in valid.items():
        ours |= prefixed(f"critic/{name}/", summary(values))
    if use_critic:
        unexplained = rk.moments(valid["returns"] - valid["values"]).variance()
        variance = rk.moments(valid["returns"]).variance()
        ours["critic/vf_explained_var"] = 1 - unexplained / (variance + 1e-5)

    for name in ("token_level_scores", "token_level_rewards"):
        columns[name] = rk.sequence_sum(*take(columns[name]))[:, None]
    columns |= dict.fromkeys([*names, "response_mask"], torch.ones(2))  # ours overwrite the results
    brief = SimpleNamespace(batch=columns, non_tensor_batch=batch.non_tensor_batch)
    return original(brief, use_critic) | ours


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
