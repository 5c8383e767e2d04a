"""verl's rollout correction, on the valid tokens alone: its diagnostics, weights and rejection."""

from __future__ import annotations

from typing import Any

from torch import Tensor

import rlhf_kernels as rk
from rlhf_kernels.integrations._refusals import HandBack
from rlhf_kernels.integrations.verl._rejection import reject
from rlhf_kernels.integrations.verl._statistics import MAX_LOG_RATIO, prefixed, response_means
from rlhf_kernels.integrations.verl._tensors import give, take_log_probs
from rlhf_kernels.integrations.verl._unpadded import rows_of
from rlhf_kernels.integrations.verl._valid_tokens import ValidTokens
from rlhf_kernels.integrations.verl._weights import weigh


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
        weights, metrics = weigh(trainer - sampler, *options)
        column = give(tokens.unpack(weights), response_mask)
        weighted = DataProto.from_dict({"rollout_is_weights": column})
    if rollout_rs is None:
        rows = rows_of(response_mask)  # nothing ever changes those
        mask = response_mask.clone() if rows is None else rows
    else:
        kept, rejection_metrics = reject(trainer - sampler, rollout_rs, rollout_rs_threshold)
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
