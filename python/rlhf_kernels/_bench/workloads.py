"""Each function returns every contender's call on one workload.

`torch` is that module, or None to leave its contenders out. Its tensors share the arrays' memory.
"""

from typing import Any

import numpy as np

import rlhf_kernels as rk
from rlhf_kernels._bench import peers
from rlhf_kernels._bench.data import Batch
from rlhf_kernels._bench.limit import LIMIT, PRODUCT, memory_limit
from rlhf_kernels._bench.timing import Calls


def adaptive_kl(batch: Batch) -> Calls:
    policy, ref = (rows.tolist() for rows in batch.rows)
    arguments = batch.rewards.tolist(), policy, ref, 0.1, 0.2
    return {
        "ours": lambda: (*rk.adaptive_kl_penalized_reward(*arguments).values(),),
        "Python": lambda: (*peers.adaptive_kl(*arguments).values(),),
    }


def packed_kl(torch: Any, batch: Batch, keep: Any = None) -> Calls:
    (policy, ref), offsets = batch.rows, batch.offsets
    mask = None if keep is None else policy.with_values(keep)
    arrays = batch.arrays if keep is None else [*batch.arrays, keep]

    def log_ratios(a: Any, b: Any, keep: Any = None) -> Any:
        return a - b if keep is None else (a - b) * keep

    calls: Calls = {
        "ours": lambda: rk.sequence_kl(policy, ref, mask=mask),
        LIMIT: memory_limit(batch.arrays, side=offsets if keep is None else keep),
        "NumPy": lambda: np.add.reduceat(log_ratios(*arrays), offsets[:-1]),
    }
    if torch:
        bounds, *tensors = map(torch.from_numpy, (offsets, *arrays))
        calls["torch"] = lambda: torch.segment_reduce(log_ratios(*tensors), "sum", offsets=bounds)
    return calls


def padded_kl(torch: Any, batch: Batch, mask: Any) -> Calls:
    policy, ref = batch.padded
    calls: Calls = {
        "ours": lambda: rk.sequence_kl(policy, ref, mask=mask),
        LIMIT: memory_limit(batch.padded, side=mask, lengths=batch.lengths),
        "NumPy": lambda: peers.padded_k1(policy, ref, mask),
    }
    if torch:
        tensors = list(map(torch.from_numpy, (policy, ref, mask)))
        calls["torch"] = lambda: peers.padded_k1(*tensors)
    return calls


def token_kl(torch: Any, batch: Batch) -> Calls:
    calls: Calls = {
        "ours": lambda: rk.token_kl(*batch.rows),
        LIMIT: memory_limit(batch.arrays, 1),
        "NumPy": lambda: np.subtract(*batch.arrays),
    }
    if torch:
        tensors = list(map(torch.from_numpy, batch.arrays))
        calls["torch"] = lambda: torch.sub(*tensors)
    return calls


def our_ppo(
    rewards: Any, policy: Any, ref: Any, values: Any, mask: Any = None, *, lam: float = peers.LAM
) -> Any:
    return rk.ppo_advantages(
        rewards, policy, ref, beta=peers.BETA, values=values, lam=lam, mask=mask
    )


def padded_ppo(torch: Any, batch: Batch) -> Calls:
    arrays = batch.rewards, *batch.padded, batch.valid
    calls: Calls = {
        "ours": lambda: our_ppo(*arrays),
        LIMIT: memory_limit(batch.padded, 2, side=batch.valid, lengths=batch.lengths),
        "NumPy": lambda: peers.ppo(np, *arrays),
    }
    if torch:
        tensors = list(map(torch.from_numpy, arrays))
        calls["torch"] = lambda: peers.ppo(torch, *tensors)
    return calls


def groups(rewards: Any, labels: Any) -> Calls:
    return {
        "ours": lambda: rk.group_advantages(rewards, labels),
        "NumPy": lambda: peers.group_advantages(rewards, labels),
    }


def our_loss(advantages: Any, policy: Any, old: Any, ref: Any, mask: Any = None) -> Any:
    """The loss and its gradient."""
    result = rk.policy_loss(policy, old, advantages, ref_log_probs=ref, beta=peers.BETA, mask=mask)
    return result[:2]


def policy_loss(torch: Any, batch: Batch) -> Calls:
    arrays = *batch.arrays, batch.rewards.repeat(batch.lengths)
    calls: Calls = {
        "ours": lambda: our_loss(batch.rewards, *batch.rows),
        LIMIT: memory_limit(batch.arrays, 1),
        "NumPy": lambda: peers.numpy_policy_loss(*arrays),
    }
    if torch:
        leaf, *others = map(torch.from_numpy, arrays)
        leaf.requires_grad_()
        calls["torch"] = lambda: peers.backward(peers.torch_policy_loss(leaf, *others), leaf)
    return calls


def logits(torch: Any, scores: Any, tokens: Any) -> Calls:
    calls: Calls = {
        "ours": lambda: rk.log_probs_and_entropy(scores, tokens),
        LIMIT: memory_limit([scores]),
        "NumPy": lambda: peers.numpy_log_probs_and_entropy(scores, tokens),
    }
    if torch:
        tensors = list(map(torch.from_numpy, (scores, tokens)))
        calls["torch"] = lambda: peers.torch_log_probs_and_entropy(*tensors)
    return calls


def head(torch: Any, *arrays: Any) -> Calls:
    """The peer makes all the logits first. Each contender multiplies with the same library."""
    library = torch or np
    hidden, weight, tokens = map(torch.from_numpy, arrays) if torch else arrays
    out = library.empty((len(hidden), len(weight)), dtype=hidden.dtype)
    peer = peers.torch_log_probs_and_entropy if torch else peers.numpy_log_probs_and_entropy
    return {
        "ours": lambda: rk.log_probs_and_entropy(rk.Head(hidden, weight), tokens),
        PRODUCT: lambda: library.matmul(hidden, weight.T, out=out),
        "torch" if torch else "NumPy": lambda: peer(hidden @ weight.T, tokens),
    }
