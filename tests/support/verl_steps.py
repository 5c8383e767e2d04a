"""One training step's KL penalty and advantages, through verl's own two functions."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from verl import DataProto
from verl.trainer.config import AlgoConfig
from verl.trainer.ppo import core_algos, ray_trainer

from rlhf_kernels._bench.agreement import Masked
from rlhf_kernels._bench.data import uuids
from rlhf_kernels._bench.timing import Calls
from rlhf_kernels.integrations import verl as adapter

GROUP_SIZE = 8


def steps(estimator: str, lengths: NDArray[np.int64], width: int) -> Calls:
    """Return "ours", "verl" and, if there is one, "verl vectorized", all on one batch.

    Each returns the advantages and the returns. The adapter is active only while "ours" runs.
    """
    data = _batch(estimator, lengths, width)
    config = AlgoConfig(gamma=1.0, lam=0.95)
    fixed: Any = core_algos.FixedKLController  # verl leaves it untyped
    controller = fixed(0.05)
    adapter.install()
    ours = _hooks()
    adapter.uninstall()
    theirs = _hooks()

    def step(name: Any, hooks: tuple[Any, ...]) -> object:
        # install() searches every loaded module, which is too slow to be timed with the step.
        _set_hooks(hooks)
        try:
            if name == "gae":
                ray_trainer.apply_kl_penalty(data, controller, "kl")
            result = ray_trainer.compute_advantage(
                data, name, gamma=config.gamma, lam=config.lam, config=config
            )
            batch = result.batch
            return tuple(
                Masked(batch[key], batch["response_mask"]) for key in ("advantages", "returns")
            )
        finally:
            _set_hooks(theirs)

    calls: Calls = {
        "ours": partial(step, estimator, ours),
        "verl": partial(step, estimator, theirs),
    }
    if f"{estimator}_vectorized" in core_algos.ADV_ESTIMATOR_REGISTRY:
        calls["verl vectorized"] = partial(step, f"{estimator}_vectorized", theirs)
    return calls


def _hooks() -> tuple[Any, ...]:
    """What verl's two functions resolve to at the moment."""
    return (
        ray_trainer.apply_kl_penalty,
        core_algos.compute_gae_advantage_return,
        core_algos.compute_grpo_outcome_advantage,
        dict(core_algos.ADV_ESTIMATOR_REGISTRY),
    )


def _set_hooks(hooks: tuple[Any, ...]) -> None:
    (
        ray_trainer.apply_kl_penalty,
        core_algos.compute_gae_advantage_return,
        core_algos.compute_grpo_outcome_advantage,
        registry,
    ) = hooks
    core_algos.ADV_ESTIMATOR_REGISTRY.update(registry)


def _batch(estimator: str, lengths: NDArray[np.int64], width: int) -> Any:
    """Right-padded responses with a score on the last token, in shuffled groups."""
    rng = np.random.default_rng(0)
    rows = len(lengths)

    def noise() -> NDArray[np.float32]:
        return rng.standard_normal((rows, width), dtype=np.float32)

    scores = np.zeros((rows, width), np.float32)
    scores[np.arange(rows), np.maximum(lengths - 1, 0)] = rng.integers(0, 2, rows)
    arrays: dict[str, NDArray[Any]] = {
        "response_mask": (np.arange(width) < lengths[:, None]).astype(np.int64),
        "token_level_scores" if estimator == "gae" else "token_level_rewards": scores,
    }
    if estimator == "gae":
        log_probs = -np.abs(noise())
        arrays.update(
            old_log_probs=log_probs, ref_log_prob=log_probs + 0.1 * noise(), values=noise()
        )
    if estimator == "remax":
        arrays["reward_baselines"] = rng.integers(0, 2, rows).astype(np.float32)
    uids = rng.permutation(uuids(rows).repeat(GROUP_SIZE)[:rows])
    # Cloned, so that the inputs lie in torch's memory as a trainer's do.
    tensors = {name: torch.from_numpy(array).clone() for name, array in arrays.items()}
    return DataProto.from_dict(tensors=tensors, non_tensors={"uid": uids})
