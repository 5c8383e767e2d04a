"""verl's plan of a batch, made by its own functions in one process."""

import itertools
from typing import Any

import numpy as np
import torch
from tensordict import TensorDict
from verl.utils import seqlen_balancing as balancing

ATTENTION = 1 / 24576  # in its workloads


def cost(lengths: Any) -> Any:
    return np.sum(lengths + ATTENTION * lengths**2)


def efficiency(costs: Any) -> Any:
    """Of each step's cost on each rank."""
    return costs.mean(1).sum() / costs.max(1).sum()


def micro_batches(lengths: Any, max_tokens: int, at_least: int | None = None) -> Any:
    """One rank's."""
    offsets = torch.tensor([0, *lengths]).cumsum(0)
    ids = torch.nested.nested_tensor_from_jagged(
        torch.empty(lengths.sum(), dtype=torch.bool), offsets
    )
    batch = TensorDict({"input_ids": ids}, batch_size=[len(lengths)])
    return balancing.rearrange_micro_batches(batch, max_tokens, min_num_micro_batch=at_least)[1]


def verl_costs(lengths: Any, ranks: int, max_tokens: int) -> Any:
    """Each step's cost on each rank. The ranks agree on the first count that suits them all."""
    workloads = balancing.calculate_workload(torch.from_numpy(lengths)).tolist()
    shares = balancing.get_seqlen_balanced_partitions(workloads, ranks, equal_size=True)
    steps = 1
    costs: list[list[float]] = []
    for share in itertools.cycle(lengths[share] for share in shares):
        batches = micro_batches(share, max_tokens, steps)
        if len(batches) > steps:
            steps, costs = len(batches), []
        costs.append([cost(share[batch]) for batch in batches])
        if len(costs) == ranks:
            return np.transpose(costs)
