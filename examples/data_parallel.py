"""GRPO steps in planned micro-batches: any number of ranks and any token budget give one curve.

    torchrun --nproc-per-node 3 examples/data_parallel.py --max-tokens 200

The policy is a stand-in for a model: its two parameters scale and shift the recorded log-probs.
"""

import argparse
import contextlib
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


def train(max_tokens: int) -> None:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    # Every rank sees the whole batch, and so makes the same plan and the same denominator.
    batch = rk.read_rollouts(Path(__file__).with_name("sentiment.jsonl"))
    old, reference = batch["log_probs_policy"], batch["log_probs_reference"]
    advantages = rk.group_advantages(batch["reward"], batch["prompt_id"])
    own = rk.plan_batches(old.lengths, max_tokens=max_tokens, ranks=ranks).batches[rank]
    denominator = rk.denominator(old, ranks=ranks)

    layer = torch.nn.Linear(1, 1, dtype=torch.float64)
    torch.nn.init.ones_(layer.weight)
    torch.nn.init.zeros_(layer.bias)
    policy = DistributedDataParallel(layer)
    optimizer = torch.optim.SGD(policy.parameters(), lr=0.01)
    controller = rk.ThresholdController(beta=0.1, target=0.2)

    for step in range(STEPS):
        optimizer.zero_grad()
        loss, approx_kl, kls = 0.0, 0.0, []
        for rows in own:
            # The ranks average their gradients once, after the last micro-batch.
            with contextlib.nullcontext() if rows is own[-1] else policy.no_sync():
                sampled = old[rows]
                log_probs = sampled.with_values(policy(torch.tensor(sampled.values)[:, None])[:, 0])
                part = rk.policy_loss(
                    log_probs,
                    sampled,
                    advantages[rows],
                    ref_log_probs=reference[rows],
                    beta=controller.beta,
                    denominator=denominator,
                )
                part.loss.backward()
            # Losses add up as they are. A metric is a mean over the micro-batch's own tokens.
            loss += part.loss.item()
            approx_kl += part.metrics["approx_kl"] * len(sampled.values) / denominator
            kls += rk.sequence_kl(log_probs, reference[rows]).tolist()
        optimizer.step()

        loss, approx_kl, mean_kl = (distributed.moments(x).mean for x in ([loss], [approx_kl], kls))
        beta = controller.update(mean_kl)  # the same on every rank, as mean_kl is
        if rank == 0:
            print(
                f"step {step}: loss {loss:.6f}, approx_kl {approx_kl:.6f}, "
                f"mean KL {mean_kl:.4f}, next beta {beta:.4f}"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="GRPO steps on several ranks; run with torchrun.")
    parser.add_argument("--init-method", default="env://", help="a file:// URL needs no TCP store")
    parser.add_argument("--max-tokens", type=int, default=512, help="in a micro-batch")
    args = parser.parse_args()
    if not dist.is_torchelastic_launched():
        parser.error("start this with: torchrun --nproc-per-node 3 examples/data_parallel.py")
    rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", args.init_method, rank=rank, world_size=world_size)
    try:
        train(args.max_tokens)
    finally:
        dist.destroy_process_group()
