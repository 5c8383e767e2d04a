"""Drive verl's own functions, knowing nothing of the adapter.

As a script, it reads cases from one file and writes their results to another.
"""

import copy
import logging
import sys

import torch
from verl import DataProto
from verl.trainer.config import AlgoConfig
from verl.trainer.ppo import core_algos, ray_trainer
from verl.trainer.ppo.v1 import trainer_base, utils


def proto(tensors, uids):
    return DataProto.from_dict(tensors=dict(tensors), non_tensors={"uid": uids})


def step(data, estimator, *, trainer="legacy", penalty="kl", beta=0.1, gamma=0.97, norm=True):
    """The KL penalty, unless `penalty` is None, then the advantages, as `trainer` calls them."""
    controller, metrics = core_algos.AdaptiveKLController(beta, 0.1, 1000), {}
    if penalty is None:
        data.batch["token_level_rewards"] = data.batch["token_level_scores"]
    else:
        module = trainer_base if trainer == "v1" else ray_trainer
        data, metrics = module.apply_kl_penalty(data, kl_ctrl=controller, kl_penalty=penalty)
    options = {
        "adv_estimator": estimator,
        "gamma": gamma,
        "lam": 0.9,
        "norm_adv_by_std_in_grpo": norm,
        "config": AlgoConfig(gamma=gamma),
    }
    if estimator == "grpo_vectorized":  # verl passes them on, and this one takes none
        data.batch.pop("reward_baselines", None)
    if trainer == "v1":
        uids = data.non_tensor_batch["uid"]
        keys = [f"{uid}_{row % 5}_{row}" for row, uid in enumerate(uids)]
        data = utils.compute_advantage_for_multi_trajectories(data, keys, **options)
    else:
        data = ray_trainer.compute_advantage(data, **options)
    return {**data.batch.to_dict(), "metrics": metrics, "beta": float(controller.value)}


def results(batches, cases):
    return {
        name: step(proto(*copy.deepcopy(batches[batch])), estimator, **options)
        for name, (batch, estimator, options) in cases.items()
    }


if __name__ == "__main__":
    logging.getLogger("rlhf_kernels.integrations.verl").setLevel(logging.DEBUG)
    torch.save(results(*torch.load(sys.argv[1], weights_only=False)), sys.argv[2])
