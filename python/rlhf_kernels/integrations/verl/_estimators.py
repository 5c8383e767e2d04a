"""verl's advantage estimators, under verl's names and signatures.

Each returns (advantages, returns). Arguments that verl accepts and ignores are ignored here too.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

import rlhf_kernels as rk
from rlhf_kernels._arrays.masks import narrow
from rlhf_kernels.integrations.verl._tensors import check_batch

Pair = tuple[Tensor, Tensor]


def compute_gae_advantage_return(
    token_level_rewards: Tensor, values: Tensor, response_mask: Tensor, gamma: float, lam: float
) -> Pair:
    check_batch(token_level_rewards, values, response_mask)
    mask = narrow(response_mask)
    advantages, returns = rk.gae(token_level_rewards, values, gamma=gamma, lam=lam, mask=mask)
    return _whiten(advantages, mask), returns


def compute_grpo_outcome_advantage(
    token_level_rewards: Tensor,
    response_mask: Tensor,
    index: Any,
    epsilon: float = 1e-6,
    norm_adv_by_std_in_grpo: bool = True,
    config: Any = None,
) -> Pair:
    check_batch(token_level_rewards, response_mask)
    if norm_adv_by_std_in_grpo:
        # verl gives a group of one a mean of 0 and a standard deviation of 1.
        outcomes = _outcomes(token_level_rewards, index, 1 + epsilon, eps=epsilon)
    else:
        outcomes = _outcomes(token_level_rewards, index, scale="none")
    advantages = rk.to_tokens(outcomes, token_level_rewards, mask=response_mask)
    return advantages, advantages


def compute_rloo_outcome_advantage(
    token_level_rewards: Tensor,
    response_mask: Tensor,
    index: Any,
    epsilon: float = 1e-6,
    config: Any = None,
    **kwargs: Any,
) -> Pair:
    check_batch(token_level_rewards, response_mask)
    outcomes = _outcomes(token_level_rewards, index, baseline="leave_one_out")
    advantages = rk.to_tokens(outcomes, token_level_rewards, mask=response_mask)
    return advantages, advantages


def compute_opo_outcome_advantage(
    token_level_rewards: Tensor,
    response_mask: Tensor,
    index: Any,
    epsilon: float = 1e-6,
    config: Any = None,
    **kwargs: Any,
) -> Pair:
    check_batch(token_level_rewards, response_mask)
    mask = narrow(response_mask)
    lengths = rk.sequence_lengths(token_level_rewards, mask=mask)
    outcomes = _outcomes(token_level_rewards, index, baseline="length_weighted", lengths=lengths)
    advantages = rk.to_tokens(outcomes, token_level_rewards, mask=mask)
    return advantages, advantages


def compute_reinforce_plus_plus_baseline_outcome_advantage(
    token_level_rewards: Tensor,
    response_mask: Tensor,
    index: Any,
    epsilon: float = 1e-6,
    config: Any = None,
    **kwargs: Any,
) -> Pair:
    check_batch(token_level_rewards, response_mask)
    mask = narrow(response_mask)
    outcomes = _outcomes(token_level_rewards, index, scale="none")
    advantages = _whiten(rk.to_tokens(outcomes, token_level_rewards, mask=mask), mask)
    return advantages, advantages


def compute_reinforce_plus_plus_outcome_advantage(
    token_level_rewards: Tensor, response_mask: Tensor, config: Any = None, **kwargs: Any
) -> Pair:
    check_batch(token_level_rewards, response_mask)
    if config is None:
        raise ValueError("config is None")
    mask = narrow(response_mask)
    returns = rk.discounted_returns(token_level_rewards, gamma=config.gamma, mask=mask)
    return _whiten(returns, mask), returns


def compute_remax_outcome_advantage(
    token_level_rewards: Tensor,
    reward_baselines: Tensor,
    response_mask: Tensor,
    config: Any = None,
    **kwargs: Any,
) -> Pair:
    check_batch(token_level_rewards, reward_baselines, response_mask)
    mask = narrow(response_mask)
    returns = rk.discounted_returns(token_level_rewards, mask=mask)
    advantages = rk.to_tokens(-reward_baselines, token_level_rewards, mask=mask)
    advantages += returns
    return advantages, returns


def _outcomes(rewards: Tensor, index: Any, lone_divisor: float = 1.0, **options: Any) -> Tensor:
    """Group advantages of the row sums, masked tokens included. A group of one keeps its sum."""
    if not isinstance(index, (np.ndarray, list, tuple)):
        raise TypeError(f"index is a {type(index).__name__}")
    scores = rk.sequence_sum(rewards)
    stats = rk.group_stats(scores, index)
    outcomes: Tensor = rk.group_advantages(scores, stats.group, **options)
    return outcomes.where(stats.size[stats.group] > 1, scores / lone_divisor)


def _whiten(x: Tensor, mask: Tensor) -> Tensor:
    moments = rk.moments(x, mask=mask)
    if moments.count < 2:
        raise ValueError("there are fewer than two valid tokens")  # verl raises its own error
    whitened: Tensor = rk.whiten(x, mask=mask, ddof=1, eps=1e-8, moments=moments)
    return whitened


ESTIMATORS: dict[str, Callable[..., Pair]] = {
    "gae": compute_gae_advantage_return,
    "grpo": compute_grpo_outcome_advantage,
    "rloo": compute_rloo_outcome_advantage,
    "reinforce_plus_plus": compute_reinforce_plus_plus_outcome_advantage,
    "reinforce_plus_plus_baseline": compute_reinforce_plus_plus_baseline_outcome_advantage,
    "remax": compute_remax_outcome_advantage,
    "opo": compute_opo_outcome_advantage,
}
