"""verl's advantage estimators, under verl's names.

An estimator returns (advantages, returns). A response's score is the sum of its rewards, those on
masked tokens included. Arguments that verl accepts and ignores are ignored here too.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

import rlhf_kernels as rk
from rlhf_kernels.integrations._swapping import HandBack, is_replacement, option
from rlhf_kernels.integrations.verl._tensors import check_plain, flat, give, narrow, take
from rlhf_kernels.integrations.verl._unpadded import padded, stage_moves_rows

Pair = tuple[Tensor, Tensor]


def _estimator(function: Callable[..., Pair | Tensor]) -> Callable[..., Pair]:
    """Takes its per-token arguments, and gives its results in their layout. One result is both."""
    signature = inspect.signature(function)
    per_token = ("token_level_rewards", "values", "response_mask")
    names = [name for name in per_token if name in signature.parameters]

    @functools.wraps(function)
    def estimator(*args: Any, **kwargs: Any) -> Pair:
        call = signature.bind(*args, **kwargs)
        tensors = [call.arguments[name] for name in names]
        call.arguments.update(zip(names, take(*tensors), strict=True))
        found = function(*call.args, **call.kwargs)
        given = [give(x, tensors[0]) for x in (found if isinstance(found, tuple) else [found])]
        return given[0], given[-1]

    return estimator


@_estimator
def compute_gae_advantage_return(
    token_level_rewards: Tensor, values: Tensor, response_mask: Tensor, gamma: float, lam: float
) -> Pair:
    if stage_moves_rows():
        raise HandBack("PF-PPO reads the masked positions")
    gamma, lam = option("gamma", gamma, 1.0), option("lam", lam, 1.0)
    mask = narrow(response_mask)
    advantages, returns = rk.gae(token_level_rewards, values, gamma=gamma, lam=lam, mask=mask)
    return _whiten(advantages, mask), returns


@_estimator
def compute_grpo_outcome_advantage(
    token_level_rewards: Tensor,
    response_mask: Tensor,
    index: Any,
    epsilon: float = 1e-6,
    norm_adv_by_std_in_grpo: bool = True,
    config: Any = None,
) -> Tensor:
    outcomes = _grpo(rk.sequence_sum(token_level_rewards), index, norm_adv_by_std_in_grpo, epsilon)
    return rk.to_tokens(outcomes, token_level_rewards, mask=response_mask)


def compute_grpo_vectorized_outcome_advantage(
    token_level_rewards: Tensor, response_mask: Tensor, index: Any, *args: Any, **kwargs: Any
) -> Pair:
    from verl.utils.groupwise import as_torch_index

    groups = as_torch_index(index, device="cpu").numpy()  # to it, "1" and "01" are one label
    if groups.min(initial=0) < 0:
        raise HandBack("a group's label is negative")
    return compute_grpo_outcome_advantage(
        token_level_rewards, response_mask, groups, *args, **kwargs
    )


def compute_advantage_for_multi_trajectories(
    original: Callable[..., Any],
    data: Any,
    batch_keys: list[str],
    adv_estimator: Any,
    gamma: float = 1.0,
    lam: float = 1.0,
    num_repeat: int = 1,
    norm_adv_by_std_in_grpo: bool = True,
    config: Any = None,
) -> Any:
    """GRPO on the last row of each rollout, whose other rows get the same advantage.

    For any other estimator, the original only looks it up and calls it.
    """
    from verl.trainer.ppo.core_algos import get_adv_estimator_fn

    if adv_estimator != "grpo":
        if not is_replacement(get_adv_estimator_fn(adv_estimator)):  # it may need real tensors
            data.batch.update(padded(dict(data.batch.items())))
        options = adv_estimator, gamma, lam, num_repeat, norm_adv_by_std_in_grpo, config
        return original(data, batch_keys, *options)
    rewards, mask = take(data.batch["token_level_rewards"], data.batch["response_mask"])
    mask = narrow(mask)
    last, rollout = np.unique(_last_rows(batch_keys), return_inverse=True)
    scores, groups = rk.sequence_sum(rewards)[last], data.non_tensor_batch["uid"][last]
    outcomes = _grpo(scores, groups, norm_adv_by_std_in_grpo)
    # verl reads the advantage from a token of that row, and so finds 0 if all are masked.
    outcomes[rk.sequence_lengths(rewards, mask=mask)[last] == 0] = 0
    advantages = rk.to_tokens(outcomes[rollout], rewards, mask=mask)
    data.batch["advantages"] = data.batch["returns"] = give(advantages, data.batch["response_mask"])
    return data


@_estimator
def compute_rloo_outcome_advantage(
    token_level_rewards: Tensor, response_mask: Tensor, index: Any, *_: Any, **__: Any
) -> Tensor:
    scores = rk.sequence_sum(token_level_rewards)
    outcomes = _outcomes(scores, index, baseline="leave_one_out")
    return rk.to_tokens(outcomes, token_level_rewards, mask=response_mask)


@_estimator
def compute_rloo_vectorized_outcome_advantage(
    token_level_rewards: Tensor, response_mask: Tensor, index: Any, *_: Any, **__: Any
) -> Tensor:
    """Unlike verl's other estimators, this one gives a group of one 0."""
    scores = rk.sequence_sum(token_level_rewards)
    outcomes = rk.group_advantages(scores, _labels(index, scores), baseline="leave_one_out")
    return rk.to_tokens(outcomes, token_level_rewards, mask=response_mask)


@_estimator
def compute_opo_outcome_advantage(
    token_level_rewards: Tensor, response_mask: Tensor, index: Any, *_: Any, **__: Any
) -> Tensor:
    mask = narrow(response_mask)
    lengths = rk.sequence_lengths(token_level_rewards, mask=mask)
    scores = rk.sequence_sum(token_level_rewards)
    outcomes = _outcomes(scores, index, baseline="length_weighted", lengths=lengths)
    return rk.to_tokens(outcomes, token_level_rewards, mask=mask)


@_estimator
def compute_reinforce_plus_plus_baseline_outcome_advantage(
    token_level_rewards: Tensor, response_mask: Tensor, index: Any, *_: Any, **__: Any
) -> Tensor:
    mask = narrow(response_mask)
    scores = rk.sequence_sum(token_level_rewards)
    outcomes = _outcomes(scores, index, scale="none")
    return _whiten(rk.to_tokens(outcomes, token_level_rewards, mask=mask), mask)


@_estimator
def compute_reinforce_plus_plus_outcome_advantage(
    token_level_rewards: Tensor, response_mask: Tensor, config: Any = None, **kwargs: Any
) -> Pair:
    if config is None:
        raise HandBack("config is None")
    gamma, mask = option("gamma", config.gamma, 1.0), narrow(response_mask)
    returns = rk.discounted_returns(token_level_rewards, gamma=gamma, mask=mask)
    return _whiten(returns, mask), returns


@_estimator
def compute_remax_outcome_advantage(
    token_level_rewards: Tensor, reward_baselines: Tensor, response_mask: Tensor, *_: Any, **__: Any
) -> Pair:
    check_plain(reward_baselines)
    if reward_baselines.shape != (len(token_level_rewards),):
        raise HandBack(f"the baselines have shape {list(reward_baselines.shape)}")
    if reward_baselines.itemsize > flat(token_level_rewards).itemsize:
        raise HandBack(f"the baselines are {reward_baselines.dtype}, and wider than the rewards")
    mask = narrow(response_mask)
    returns = rk.discounted_returns(token_level_rewards, mask=mask)
    advantages = rk.to_tokens(-reward_baselines, token_level_rewards, mask=mask)
    advantages += returns
    return advantages, returns


def _last_rows(keys: list[str]) -> list[int]:
    """For each row, the last one of its rollout. A key is `uid_rollout_position`."""
    last: dict[tuple[str, str], tuple[int, int]] = {}
    parts = [key.rsplit("_", 2) for key in keys]
    for row, (uid, rollout, position) in enumerate(parts):
        if (uid, rollout) not in last or last[uid, rollout][0] < int(position):
            last[uid, rollout] = int(position), row
    return [last[uid, rollout][1] for uid, rollout, _ in parts]


def _labels(index: Any, scores: Tensor) -> Any:
    if type(index) not in (np.ndarray, list, tuple):  # to us, a number is a group's size
        raise HandBack(f"index is a {type(index).__name__}")
    if getattr(index, "ndim", 1) != 1 or len(index) != len(scores):
        raise HandBack("index is not one label per response")
    for kind in set(map(type, index)):
        if not issubclass(kind, (str, bytes, int, np.integer)):
            raise HandBack(f"a group's label is a {kind.__name__}")
    return index


def _grpo(scores: Tensor, index: Any, divides: bool, epsilon: float = 1e-6) -> Tensor:
    if not divides:
        return _outcomes(scores, index, scale="none")
    # verl gives a group of one a mean of 0 and a standard deviation of 1.
    epsilon = option("epsilon", epsilon)
    return _outcomes(scores, index, 1 + epsilon, eps=epsilon)


def _outcomes(scores: Tensor, index: Any, lone_divisor: float = 1.0, **options: Any) -> Tensor:
    """Group advantages, except that a group of one keeps its score."""
    stats = rk.group_stats(scores, _labels(index, scores))
    outcomes: Tensor = rk.group_advantages(scores, stats.group, **options)
    return outcomes.where(stats.size[stats.group] > 1, scores / lone_divisor)


def _whiten(x: Tensor, mask: Tensor) -> Tensor:
    moments = rk.moments(x, mask=mask)
    if moments.count < 2:
        raise HandBack("there are fewer than two valid tokens")  # verl raises its own error
    return rk.whiten(x, mask=mask, ddof=1, eps=1e-8, moments=moments)


REGISTERED: list[Callable[..., Pair]] = [
    compute_gae_advantage_return,
    compute_grpo_outcome_advantage,
    compute_rloo_outcome_advantage,
    compute_reinforce_plus_plus_outcome_advantage,
    compute_reinforce_plus_plus_baseline_outcome_advantage,
    compute_remax_outcome_advantage,
    compute_opo_outcome_advantage,
    compute_grpo_vectorized_outcome_advantage,
    compute_rloo_vectorized_outcome_advantage,
]
