"""Hooks for slime: a reward function, and the normalisation of rewards by prompt and rollout.

Nothing here imports slime.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import rlhf_kernels as rk
from rlhf_kernels._grading.references import alternatives
from rlhf_kernels.groups import _as_float64
from rlhf_kernels.integrations._rewards import OPTIONS, refuse_misspelt, score

__all__ = ["post_process_rewards", "reward"]

_SCALED = ("grpo", "gspo", "cispo")
_CENTRED = (*_SCALED, "reinforce_plus_plus_baseline")


async def reward(args: Any, sample: Any, **kwargs: Any) -> Any:
    """For `--custom-rm-path`: `acc` + format_weight * `format`, each of those 0 or 1.

    An unusable `label` gives `acc` 0.

    Args:
        args: slime's arguments. The options are the mapping `args.rlhf_kernels`, which the YAML
            file of `--custom-config-path` sets: `format_weight`, and those of `grade`. Unless
            `think_prefilled` is set, it is true for a prompt that opens the thinking.
        sample: One sample; or a list of them, for a list of rewards.
        kwargs: Options, which override the file's, and whatever else slime passes. A misspelt
            option raises TypeError.

    Returns:
        That score or, with `--reward-key`, a dict of `score`, `acc`, `format`, `no_answer` and
        `bad_reference`.

    Examples:
        >>> import asyncio
        >>> from types import SimpleNamespace
        >>> sample = SimpleNamespace(response="<answer>6</answer><|im_end|>", label="6")
        >>> asyncio.run(reward(SimpleNamespace(), sample))
        1.0
    """
    for keyword in kwargs:
        refuse_misspelt(keyword, OPTIONS)
    options = _configured(args) | {name: kwargs[name] for name in OPTIONS if name in kwargs}
    is_batch = isinstance(sample, (list, tuple))
    results = [_score(one, i, options) for i, one in enumerate(sample if is_batch else [sample])]
    rewards = results if getattr(args, "reward_key", None) else [one["score"] for one in results]
    return rewards if is_batch else rewards[0]


def post_process_rewards(args: Any, samples: Sequence[Any]) -> tuple[list[float], list[float]]:
    """For `--custom-reward-post-process-path`: normalise the rewards within each prompt.

    It groups by `group_index` whatever the number of samples. Each row keeps its own reward. Rows
    with one `rollout_id` (or `index`, where that is None) share one vote in the group's mean and
    standard deviation.

    Args:
        args: slime's arguments. It follows `advantage_estimator`, `rewards_normalization` and
            `grpo_std_normalization`.
        samples: The batch's samples, with their rewards.

    Returns:
        The raw rewards and the ones to train on, one per sample in each list.
    """
    raw = [sample.get_reward_value(args) for sample in samples]
    for index, value in enumerate(raw):
        if isinstance(value, Mapping):
            raise TypeError(
                f"a reward that is a dict needs --reward-key, got the keys {list(value)} "
                f"at sample {index}"
            )
    if not (raw and args.advantage_estimator in _CENTRED and args.rewards_normalization):
        return raw, list(raw)
    is_scaled = args.advantage_estimator in _SCALED and args.grpo_std_normalization
    rollouts = [_rollout(sample, row) for row, sample in enumerate(samples)]
    return raw, _advantages(raw, _groups(args, samples, rollouts), rollouts, is_scaled).tolist()


def _advantages(
    raw: list[Any], groups: int | list[int], rollouts: list[tuple[str, int | str]], is_scaled: bool
) -> NDArray[np.float64]:
    """A row without a reward takes its rollout's mean; a rollout without any gets 0."""
    rewards = _as_float64(raw)
    rows = rk.group_stats(rewards, groups)
    labels = [(group, *rollout) for group, rollout in zip(rows.group, rollouts, strict=True)]
    own = rk.group_stats(rewards, labels)
    means = own.mean[own.group]
    votes = rk.group_stats(means, rows.group, trajectories=own.group)
    is_missing = np.isnan(rewards)
    centred = np.where(is_missing, means, rewards) - votes.mean[rows.group]
    centred = np.where(rows.informative[rows.group] & ~np.isnan(means), centred, 0)
    if not is_scaled:
        return centred
    # Of the rows, since those of equally good rollouts may still differ.
    shares = ~is_missing / np.maximum(own.size[own.group], 1)
    variance = np.bincount(rows.group, shares * centred**2) / np.maximum(votes.size - 1, 1)
    scaled: NDArray[np.float64] = centred / (np.sqrt(variance)[rows.group] + 1e-6)
    return scaled


def _configured(args: Any) -> dict[str, Any]:
    options = getattr(args, "rlhf_kernels", None)
    if options is None:
        return {}
    where = "rlhf_kernels in the file of --custom-config-path"
    if not isinstance(options, Mapping):
        raise TypeError(f"{where} must be a mapping of options, got {type(options).__name__}")
    for name in options:
        if name not in OPTIONS:
            raise ValueError(f"{where} takes {', '.join(OPTIONS)}, got {name!r}")
    return dict(options)


def _score(sample: Any, index: int, options: Mapping[str, Any]) -> dict[str, float]:
    response = getattr(sample, "response", None)
    if not isinstance(response, str):
        raise TypeError(
            f"a sample's response must be a string, got {type(response).__name__} at sample {index}"
        )
    alternatives(sample.label, "labels", index)  # so that an error names the sample
    return score(response, sample.label, getattr(sample, "prompt", None), **options)


def _rollout(sample: Any, row: int) -> tuple[str, int | str]:
    for label in (getattr(sample, "rollout_id", None), sample.index):
        if label is not None:
            return "rollout", label
    return "row", row


def _groups(args: Any, samples: Sequence[Any], rollouts: Sequence[object]) -> int | list[int]:
    """A custom rollout function may set no `group_index`: whole groups then follow each other."""
    groups = [sample.group_index for sample in samples]
    if None not in groups:
        return groups
    size: int = args.n_samples_per_prompt
    if set(groups) == {None} and len(set(rollouts)) == len(samples) and len(samples) % size == 0:
        return size
    raise ValueError(
        f"group_index must be set on every sample, unless it is on none and each prompt has "
        f"{size} rollouts of one row; got None at sample {groups.index(None)} of {len(samples)}"
    )
