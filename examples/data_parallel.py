"""GRPO steps on ranks that each hold a shard of one batch; any number of ranks gives one curve.

    torchrun --nproc-per-node 3 examples/data_parallel.py

The policy is a stand-in for a model: its two parameters scale and shift the recorded log-probs.
"""

import argparse
import json
import os
from pathlib import Path

import torch
import torch.distributed as dist

# DistributedDataParallel would import this later, and its default arguments would then keep the
# process group alive. gloo's threads would outlive Python, and now and then abort the exit.
import torch.distributed.nn
from torch.nn.parallel import DistributedDataParallel

import rlhf_kernels as rk
from rlhf_kernels import distributed

STEPS = 3


def train() -> None:
    lines = Path(__file__).with_name("sentiment.jsonl").read_text().splitlines()
    # Dealt out like cards, so that every prompt's group spans the ranks.
    rows = [json.loads(line) for line in lines[dist.get_rank() :: dist.get_world_size()]]
    rewards, prompts = [row["reward"] for row in rows], [row["prompt_id"] for row in rows]
    old = rk.Ragged.from_lists([row["log_probs_policy"] for row in rows])
    reference = rk.Ragged.from_lists([row["log_probs_reference"] for row in rows])

    layer = torch.nn.Linear(1, 1, dtype=torch.float64)
    torch.nn.init.ones_(layer.weight)
    torch.nn.init.zeros_(layer.bias)
    policy = DistributedDataParallel(layer)
    optimizer = torch.optim.SGD(policy.parameters(), lr=0.01)
    controller = rk.ThresholdController(beta=0.1, target=0.2)

    advantages = distributed.group_advantages(rewards, prompts)
    denominator = distributed.denominator(old)
    for step in range(STEPS):
        log_probs = rk.Ragged(policy(torch.as_tensor(old.values)[:, None])[:, 0], old.offsets)
        loss = rk.policy_loss(
            log_probs,
            old,
            advantages,
            ref_log_probs=reference,
            beta=controller.beta,
            denominator=denominator,
        ).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        mean_kl = distributed.moments(rk.sequence_kl(log_probs, reference)).mean
        mean_loss = distributed.moments([loss.item()]).mean
        beta = controller.update(mean_kl)  # the same on every rank, as mean_kl is
        if dist.get_rank() == 0:
            print(f"step {step}: loss {mean_loss:.6f}, mean KL {mean_kl:.4f}, next beta {beta:.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="GRPO steps on several ranks; run with torchrun.")
    parser.add_argument("--init-method", default="env://", help="a file:// URL needs no TCP store")
    init_method = parser.parse_args().init_method
    if not dist.is_torchelastic_launched():
        parser.error("start this with: torchrun --nproc-per-node 3 examples/data_parallel.py")
    rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", init_method, rank=rank, world_size=world_size)
    try:
        train()
    finally:
        dist.destroy_process_group()
