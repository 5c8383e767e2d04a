"""The workloads of `rlhf-kernels bench` with more peers: Numba, torch.compile, the trainers."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
import torch

import rlhf_kernels as rk
from bench import peers_numba
from rlhf_kernels._bench import data, peers, workloads
from rlhf_kernels._bench.agreement import Masked
from rlhf_kernels._bench.data import Batch, Lengths
from rlhf_kernels._bench.limit import LIMIT, memory_limit
from rlhf_kernels._bench.peers import BETA, LAM
from rlhf_kernels._bench.timing import Calls


def packed_k1(lengths: Lengths) -> Calls:
    batch = Batch(lengths, 2)
    halves = _bfloat16(batch)

    def loop() -> Any:
        if len(lengths) == 1:
            return peers_numba.one_row_k1(*batch.arrays)
        return peers_numba.sequence_k1(*batch.arrays, batch.offsets)

    more: Calls = {"bfloat16": lambda: rk.sequence_kl(*halves), "Numba": loop}
    return workloads.packed_kl(torch, batch) | more


def packed_k3(lengths: Lengths) -> Calls:
    batch = Batch(lengths, 2)
    halves = _bfloat16(batch)
    return {
        "ours": lambda: rk.sequence_kl(*batch.rows, estimator="k3"),
        "bfloat16": lambda: rk.sequence_kl(*halves, estimator="k3"),
        LIMIT: memory_limit(batch.arrays, side=batch.offsets),
        "Numba": lambda: peers_numba.sequence_k3(*batch.arrays, batch.offsets),
    }


def padded_kl(lengths: Lengths, mask_type: type) -> Calls:
    batch = Batch(lengths, 2)
    mask: Any = batch.valid.astype(mask_type)
    tensors, compiled = _tensors(*batch.padded, mask), _compiled(peers.padded_k1)
    return workloads.padded_kl(torch, batch, mask) | {
        "Numba": lambda: peers_numba.padded_k1(*batch.padded, mask),
        "torch.compile": lambda: compiled(*tensors),
    }


def adaptive_kl(lengths: Lengths) -> Calls:
    return workloads.adaptive_kl(Batch(lengths, 2))


def small_kl(shape: tuple[int, int]) -> Calls:
    tensors = _small_tensors(shape, 2)
    policy, ref, mask = tensors
    return {
        "ours": lambda: rk.sequence_kl(policy, ref, mask=mask),
        "torch": lambda: peers.padded_k1(policy, ref, mask),
    }


def small_backward(shape: tuple[int, int]) -> Calls:
    leaf, old, ref, mask = _small_tensors(shape, 3)
    advantages = torch.from_numpy(data.rewards(len(leaf)))
    leaf.requires_grad_()

    def padded_loss(policy: Any, old: Any, ref: Any, advantages: Any, mask: Any) -> Any:
        terms = peers.torch_policy_terms(policy, old, ref, advantages[:, None])
        return (terms * mask).sum() / mask.sum()

    def ours() -> Any:
        return rk.policy_loss(leaf, old, advantages, ref_log_probs=ref, beta=BETA, mask=mask).loss

    compiled, arguments = _compiled(padded_loss), (leaf, old, ref, advantages, mask)
    return {
        "ours": lambda: peers.backward(ours(), leaf),
        "torch": lambda: peers.backward(padded_loss(*arguments), leaf),
        "torch.compile": lambda: peers.backward(compiled(*arguments), leaf),
    }


def token_kl(lengths: Lengths) -> Calls:
    return workloads.token_kl(torch, Batch(lengths, 2))


def packed_ppo(lengths: Lengths, lam: float = LAM) -> Calls:
    batch = Batch(lengths, 3)
    arrays, halves = batch.arrays, _bfloat16(batch)

    def loop() -> Any:
        # NumPy's allocations get huge pages, and Numba's own do not.
        outputs = np.empty_like(arrays[0]), np.empty_like(arrays[0])
        return peers_numba.ppo(batch.rewards, *arrays, batch.offsets, BETA, lam, *outputs)

    return {
        "ours": lambda: workloads.our_ppo(batch.rewards, *batch.rows, lam=lam),
        "bfloat16": lambda: workloads.our_ppo(batch.rewards, *halves, lam=lam),
        LIMIT: memory_limit(arrays, 2),
        "Numba": loop,
    }


def padded_ppo(lengths: Lengths) -> Calls:
    return workloads.padded_ppo(torch, Batch(lengths, 3))


def whitened_ppo(lengths: Lengths) -> Calls:
    from verl.trainer.ppo import core_algos

    batch = Batch(lengths, 3)
    tensors = _tensors(batch.rewards, *batch.padded, batch.valid.astype(np.int64))
    rewards, policy, ref, values, mask = tensors
    scores = torch.zeros_like(policy)
    scores[np.arange(len(lengths)), lengths - 1] = rewards

    def ours() -> Any:
        result = workloads.our_ppo(*tensors)
        return Masked(rk.whiten(result.advantages, mask=mask), mask), Masked(result.returns, mask)

    def verl() -> Any:
        shaped = scores - BETA * core_algos.kl_penalty(policy, ref, "kl") * mask
        both = core_algos.compute_gae_advantage_return(shaped, values, mask, 1.0, LAM)
        return tuple(Masked(each, mask) for each in both)

    return {"ours": ours, "verl": verl}


def groups(count: int) -> Calls:
    from verl.trainer.ppo import core_algos

    rewards, labels = data.grouped_rewards(count)
    # One token per response, so that verl does no per-token work either.
    arguments = torch.from_numpy(rewards)[:, None], torch.ones(count, 1), labels
    vectorized = core_algos.compute_grpo_vectorized_outcome_advantage
    return workloads.groups(rewards, labels) | {
        "verl vectorized": lambda: vectorized(*arguments)[0],
        "verl": lambda: core_algos.compute_grpo_outcome_advantage(*arguments)[0],
    }


def policy_loss(lengths: Lengths) -> Calls:
    batch = Batch(lengths, 3)
    arrays, halves = batch.arrays, _bfloat16(batch)
    return workloads.policy_loss(None, batch) | {
        "bfloat16": lambda: workloads.our_loss(batch.rewards, *halves),
        "Numba": lambda: peers_numba.policy_loss(
            *arrays, batch.rewards, batch.offsets, np.float32(BETA), np.empty_like(arrays[0])
        ),
    }


def policy_backward(lengths: Lengths, keeps_result: bool) -> Calls:
    batch = Batch(lengths, 3)
    tensors = _tensors(*batch.arrays, batch.rewards.repeat(lengths))
    leaf, compiled = tensors[0].requires_grad_(), _compiled(peers.torch_policy_loss)
    rows = data.packed(tensors[:3], lengths)

    def ours() -> Any:
        result = workloads.our_loss(batch.rewards, *rows)
        if not keeps_result:
            result = result[:1]
        return peers.backward(result[0], leaf)

    return {
        "ours": ours,
        "torch": workloads.policy_loss(torch, batch)["torch"],
        "torch.compile": lambda: peers.backward(compiled(*tensors), leaf),
    }


def objective(lengths: Lengths, chosen: Any, beta: float) -> Calls:
    batch = Batch(lengths, 3)
    policy, old, ref = batch.rows

    def loss(objective: Any) -> Any:
        options: dict[str, Any] = {"objective": objective, "ref_log_probs": ref, "beta": beta}
        return rk.policy_loss(policy, old, batch.rewards, **options).loss

    return {"ours": lambda: loss(chosen), "PPOClip": lambda: loss(rk.PPOClip())}


def logits(count: int) -> Calls:
    from trl.trainer.utils import entropy_from_logits, selective_log_softmax

    array, chosen = data.logits_and_tokens(count)
    scores, tokens = _tensors(array, chosen)
    halves = array.astype(ml_dtypes.bfloat16)
    compiled = _compiled(peers.torch_log_probs_and_entropy)
    return workloads.logits(torch, array, chosen) | {
        "bfloat16": lambda: rk.log_probs_and_entropy(halves, chosen),
        "torch.compile": lambda: compiled(scores, tokens),
        "TRL": lambda: (selective_log_softmax(scores, tokens), entropy_from_logits(scores)),
    }


def logits_backward(count: int) -> Calls:
    leaf, tokens = _tensors(*data.logits_and_tokens(count))
    leaf.requires_grad_()

    def step(function: Callable[..., Any]) -> Any:
        log_probs, entropy = function(leaf, tokens)
        return peers.backward((log_probs + entropy).sum(), leaf)

    compiled = _compiled(peers.torch_log_probs_and_entropy)
    return {"ours": lambda: step(rk.log_probs_and_entropy), "torch.compile": lambda: step(compiled)}


def inside_verl(estimator: str, lengths: Lengths, width: int) -> Calls:
    from tests.support.verl_steps import steps

    return steps(estimator, lengths, width)


def _tensors(*arrays: Any) -> list[torch.Tensor]:
    return list(map(torch.from_numpy, arrays))


def _small_tensors(shape: tuple[int, int], count: int) -> list[torch.Tensor]:
    """A micro-batch of padded log-probs, and last a bool mask that keeps half a row or more."""
    rows, width = shape
    mask = np.arange(width) < data.uniform(rows, width // 2, width)[:, None]
    return _tensors(*(x.reshape(shape) for x in data.log_probs(rows * width, count)), mask)


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    torch.compiler.reset()  # generated code keeps the thread count that it was made with
    return torch.compile(function, dynamic=False)


def _bfloat16(batch: Batch) -> list[rk.Ragged]:
    return [rows.with_values(rows.values.astype(ml_dtypes.bfloat16)) for rows in batch.rows]
