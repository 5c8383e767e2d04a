"""A whole step of verl's default trainer class, with no GPU and no Ray.

The workers and the TransferQueue are stand-ins in this process, whose time does not count.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import torch
import verl
from omegaconf import OmegaConf
from tensordict import NonTensorData, TensorDict
from transfer_queue import KVBatchMeta
from transfer_queue.storage.managers.simple_storage_manager import AsyncSimpleStorageManager
from verl.trainer.ppo import core_algos, padding_utils
from verl.trainer.ppo.v1 import trainer_base, trainer_sync

GROUP_SIZE, RANKS = 8, 8
Row = dict[str, Any]


class Outcome(NamedTuple):
    seconds: float  # of the driver's CPU
    rows: dict[str, Row]  # as they are stored afterwards, in the order that the step gave them
    metrics: dict[str, Any]


def rollouts(
    lengths: Sequence[int], *, turn: int = 0, split: bool = False, seed: int = 0
) -> dict[str, Row]:
    """Rows by key. After every 2 * `turn` tokens, `turn` are a tool's.

    With `split`, every third rollout has a second row, and verl must then add rows of padding.
    """
    rng, rows = np.random.default_rng(seed), {}
    for index, length in enumerate(map(int, lengths)):
        uid, prompt = f"prompt-{index // GROUP_SIZE}", int(rng.integers(1, max(lengths) // 16 + 3))
        for position in (1, 0) if split and index % 3 == 0 else (0,):
            ids = torch.from_numpy(rng.integers(1, 150_000, prompt + length))
            scores = torch.zeros(length)
            scores[-1:] = float(rng.random() < 0.4)
            rows[f"{uid}_{index % GROUP_SIZE}_{position}"] = {
                "uid": uid,
                "input_ids": ids,
                "prompts": ids[:prompt],
                "responses": ids[prompt:],
                "response_mask": (torch.arange(length) // (turn or length + 1) % 3 != 2).long(),
                "rm_scores": scores,
                "rollout_log_probs": _log_probs(ids[prompt:]),
                "num_turns": 2 + (length // turn if turn else 0),
            }
    return rows


def _log_probs(ids: torch.Tensor) -> torch.Tensor:
    return -((ids % 997 / 600) ** 2)


def _untimed(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(self: _Cluster, *args: Any, **kwargs: Any) -> Any:
        self.seconds -= time.process_time()
        result = method(self, *args, **kwargs)
        self.seconds += time.process_time()
        return result

    return call


class _Cluster:
    """The queue, and the workers of every role."""

    def __init__(self, rows: dict[str, Row]) -> None:
        self.rows = {key: dict(row) for key, row in rows.items()}
        versions = {"min_global_steps": 0, "max_global_steps": 0}
        self.tags = {
            key: {"seq_len": len(row["input_ids"]), **versions} for key, row in rows.items()
        }
        self.seconds = 0.0
        self._dispatch_info = {"actor": list(range(RANKS))}

    def batch(self, keys: Sequence[str]) -> Any:
        return KVBatchMeta(partition_id="train", keys=list(keys), tags=[self.tags[k] for k in keys])

    @_untimed
    def kv_batch_get(self, keys: list[str], partition_id: str, select_fields: Any = None) -> Any:
        stored = self.rows[keys[0]]
        pack = AsyncSimpleStorageManager._pack_field_values  # so the columns are as the queue's are
        names = [name for name in select_fields or stored if name in stored]
        columns = {name: pack([self.rows[key][name] for key in keys]) for name in names}
        return TensorDict(columns, batch_size=len(keys))

    @_untimed
    def kv_batch_put(self, keys: list[str], partition_id: str, fields: Any, tags: Any = ()) -> Any:
        for name, column in fields.items():
            for key, cell in zip(keys, column.unbind(0), strict=True):
                value = cell.data if isinstance(cell, NonTensorData) else cell
                self.rows.setdefault(key, {})[name] = value
        self.tags.update(zip(keys, tags, strict=False))
        return self.batch(keys)

    @_untimed
    def _infer(self, batch: Any, noise: float, **columns: torch.dtype) -> Any:
        """A model's outputs: at each position, the next token's log-probability and some noise."""
        generator = torch.Generator().manual_seed(int(1000 * noise))
        for row in (self.rows[key] for key in batch.keys):
            exact = _log_probs(row["input_ids"].roll(-1))
            for name, dtype in columns.items():
                row[name] = (exact + noise * torch.randn(len(exact), generator=generator)).to(dtype)
        return batch

    def compute_log_prob(self, batch: Any) -> Any:
        return self._infer(batch, 0.02, log_probs=torch.float32, entropy=torch.float32)

    def compute_ref_log_prob(self, batch: Any) -> Any:
        return self._infer(batch, 0.1, log_probs=torch.float32)

    def infer_batch(self, batch: Any) -> Any:
        self._infer(batch, 0.5, values=torch.bfloat16)
        return SimpleNamespace(futures=[])

    def update_actor(self, batch: Any) -> Any:
        return {"metrics": {"mfu": [0.4], "grad_norm": [1.0]}}

    def train_mini_batch(self, batch: Any) -> Any:
        return SimpleNamespace(get=lambda: self.update_actor(batch))


def configuration(estimator: str, *overrides: str) -> Any:
    """verl's defaults. `gae` has a critic, and the KL penalty in its rewards."""
    defaults = Path(verl.__file__).parent / "trainer" / "config" / "_generated_ppo_trainer.yaml"
    settings = [
        f"algorithm.adv_estimator={estimator}",
        f"algorithm.use_kl_in_reward={estimator == 'gae'}",
        f"actor_rollout_ref.rollout.n={GROUP_SIZE}",
        "actor_rollout_ref.actor.ppo_mini_batch_size=2",
        "critic.ppo_mini_batch_size=2",
    ]
    return OmegaConf.merge(
        OmegaConf.load(defaults), OmegaConf.from_dotlist([*settings, *overrides])
    )


def _trainer(config: Any, cluster: _Cluster) -> Any:
    trainer = object.__new__(trainer_sync.PPOTrainerSync)  # its set-up would start workers
    trainer.config, trainer.global_steps = config, 1
    trainer.use_critic = config.algorithm.adv_estimator == "gae"
    trainer.use_reference_policy, trainer.ref_in_actor = True, False
    trainer.curr_step_profile, trainer.checkpoint_manager = False, mock.Mock()
    trainer.actor_rollout_wg = trainer.ref_policy_wg = trainer.critic_wg = cluster
    trainer.kl_ctrl_in_reward = core_algos.get_kl_controller(config.algorithm.kl_ctrl)
    trainer.tokenizer = SimpleNamespace(eos_token_id=0)
    trainer.resource_pool_manager = SimpleNamespace(get_n_gpus=lambda: RANKS)
    trainer.reward_loop_manager = SimpleNamespace(reward_loop_worker_handles=[])
    batch = cluster.batch(list(cluster.rows))
    trainer.replay_buffer = SimpleNamespace(sample=lambda **options: (batch, {}))
    trainer._rollout_moe_lb_metrics_accumulator = None
    return trainer


def step(rows: dict[str, Row], config: Any) -> Outcome:
    """All from the sampled batch to the logged metrics."""
    cluster = _Cluster(rows)
    trainer = _trainer(config, cluster)
    metrics: dict[str, Any] = {}
    timing = {"step": 1.0}
    with (
        # TransferQueue's own client would start a cluster.
        mock.patch("ray.init", side_effect=RuntimeError("Ray must not start")),
        mock.patch("ray.get"),
        mock.patch.object(trainer_base, "tq", cluster),
        mock.patch.object(padding_utils, "tq", cluster),
    ):
        start = time.process_time()
        batch = trainer._step_once(metrics, timing, len(rows) // GROUP_SIZE)
        trainer._compute_metrics(batch, metrics, timing, global_steps=1, epoch=0)
        seconds = time.process_time() - start - cluster.seconds
    logged = {name: value for name, value in metrics.items() if not name.startswith("timing")}
    return Outcome(seconds, {key: cluster.rows[key] for key in batch.keys}, logged)
