"""Each function builds one workload's data, and returns every contender's call on it."""

import uuid
from typing import Any

import ml_dtypes
import numpy as np
import torch

import rlhf_kernels as rk
from bench import data, peers, peers_numba
from bench.agreement import Masked
from bench.data import Lengths
from bench.limit import memory_limit
from bench.timing import Calls


def packed_kl(lengths: Lengths, estimator: Any = "k1") -> Calls:
    a, b = arrays = data.log_probs(lengths.sum(), 2)
    rows, halves = data.packed(arrays, lengths), _bfloat16(arrays, lengths)
    offsets = np.array(rows[0].offsets)
    loop = peers_numba.sequence_k1 if estimator == "k1" else peers_numba.sequence_k3
    return {
        "ours": lambda: rk.sequence_kl(*rows, estimator=estimator),
        "bfloat16": lambda: rk.sequence_kl(*halves, estimator=estimator),
        "limit": memory_limit(arrays, side=offsets),
        "Numba": lambda: loop(a, b, offsets) if len(lengths) > 1 else peers_numba.one_row_k1(a, b),
        "NumPy": lambda: np.add.reduceat(a - b, offsets[:-1]),
    }


def padded_kl(lengths: Lengths, mask_type: type) -> Calls:
    arrays, valid = data.padded(lengths, 2)
    mask: Any = valid.astype(mask_type)
    a, b, keep = map(torch.from_numpy, (*arrays, mask))
    compiled = peers.compiled(peers.padded_k1)
    return {
        "ours": lambda: rk.sequence_kl(a, b, mask=keep),
        "limit": memory_limit(arrays, side=mask, lengths=lengths),
        "Numba": lambda: peers_numba.padded_k1(*arrays, mask),
        "torch": lambda: peers.padded_k1(a, b, keep),
        "torch.compile": lambda: compiled(a, b, keep),
    }


def adaptive_kl(lengths: Lengths) -> Calls:
    policy, ref = (rows.tolist() for rows in data.packed(data.log_probs(lengths.sum(), 2), lengths))
    rewards = data.rewards(len(lengths)).tolist()
    return {
        "ours": lambda: (
            *rk.adaptive_kl_penalized_reward(rewards, policy, ref, 0.1, 0.2).values(),
        ),
        "Python": lambda: (*peers.adaptive_kl(rewards, policy, ref, 0.1, 0.2).values(),),
    }


def packed_ppo(lengths: Lengths) -> Calls:
    arrays, rewards = data.log_probs(lengths.sum(), 3), data.rewards(len(lengths))
    rows, halves = data.packed(arrays, lengths), _bfloat16(arrays, lengths)
    offsets = np.array(rows[0].offsets)

    def ours(policy: Any, ref: Any, values: Any) -> Any:
        return rk.ppo_advantages(rewards, policy, ref, beta=0.05, values=values, lam=0.95)

    def loop() -> Any:
        # NumPy's allocations get huge pages, and Numba's own do not.
        outputs = np.empty_like(arrays[0]), np.empty_like(arrays[0])
        return peers_numba.ppo(rewards, *arrays, offsets, 0.05, 0.95, *outputs)

    return {
        "ours": lambda: ours(*rows),
        "bfloat16": lambda: ours(*halves),
        "limit": memory_limit(arrays, 2),
        "reused limit": memory_limit(arrays, 2, reuse=True),
        "Numba": loop,
    }


def padded_ppo(lengths: Lengths) -> Calls:
    from verl.trainer.ppo import core_algos

    arrays, valid = data.padded(lengths, 3)
    policy, ref, values, mask = map(torch.from_numpy, (*arrays, valid.astype(np.int64)))
    rewards, scores = torch.from_numpy(data.rewards(len(lengths))), torch.zeros_like(policy)
    scores[np.arange(len(lengths)), lengths - 1] = rewards

    def ours() -> Any:
        result = rk.ppo_advantages(
            rewards, policy, ref, beta=0.05, values=values, lam=0.95, mask=mask
        )
        return Masked(rk.whiten(result.advantages, mask=mask), mask), Masked(result.returns, mask)

    def verl() -> Any:
        shaped = scores - 0.05 * core_algos.kl_penalty(policy, ref, "kl") * mask
        both = core_algos.compute_gae_advantage_return(shaped, values, mask, 1.0, 0.95)
        return tuple(Masked(each, mask) for each in both)

    return {"ours": ours, "verl": verl}


def groups(count: int, size: int) -> Calls:
    from verl.trainer.ppo import core_algos

    rng = np.random.default_rng(0)
    names = np.array([str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(count // size)], object)
    labels, rewards = rng.permutation(names.repeat(size)), data.rewards(count)
    # One token a response, so that verl does no per-token work either.
    arguments = torch.from_numpy(rewards)[:, None], torch.ones(count, 1), labels
    return {
        "ours": lambda: rk.group_advantages(rewards, labels),
        "NumPy": lambda: peers.group_advantages(rewards, labels),
        "verl vectorized": lambda: core_algos.compute_grpo_vectorized_outcome_advantage(*arguments)[
            0
        ],
        "verl": lambda: core_algos.compute_grpo_outcome_advantage(*arguments)[0],
    }


def policy_loss(lengths: Lengths) -> Calls:
    arrays, advantages = data.log_probs(lengths.sum(), 3), data.rewards(len(lengths))
    rows, halves = data.packed(arrays, lengths), _bfloat16(arrays, lengths)
    offsets = np.array(rows[0].offsets)

    def ours(policy: Any, old: Any, ref: Any) -> Any:
        return rk.policy_loss(policy, old, advantages, ref_log_probs=ref, beta=0.04)[:2]

    return {
        "ours": lambda: ours(*rows),
        "bfloat16": lambda: ours(*halves),
        "limit": memory_limit(arrays, 1),
        "reused limit": memory_limit(arrays, 1, reuse=True),
        "Numba": lambda: peers_numba.policy_loss(
            *arrays, advantages, offsets, np.float32(0.04), np.empty_like(arrays[0])
        ),
    }


def policy_backward(lengths: Lengths, keeps_result: bool) -> Calls:
    tensors = list(map(torch.from_numpy, data.log_probs(lengths.sum(), 3)))
    leaf, advantages = tensors[0].requires_grad_(), data.rewards(len(lengths))
    policy, old, ref = data.packed(tensors, lengths)
    spread, compiled = (
        torch.from_numpy(advantages.repeat(lengths)),
        peers.compiled(peers.policy_loss),
    )

    def backward(loss: Any) -> Any:
        loss.backward()
        grad, leaf.grad = leaf.grad, None
        return loss, grad

    def ours() -> Any:
        result: Any = rk.policy_loss(policy, old, advantages, ref_log_probs=ref, beta=0.04)
        if not keeps_result:
            result = result[:1]
        return backward(result[0])

    return {
        "ours": ours,
        "torch": lambda: backward(peers.policy_loss(leaf, tensors[1], tensors[2], spread)),
        "torch.compile": lambda: backward(compiled(*tensors, spread)),
    }


def objective(lengths: Lengths, chosen: Any, beta: float) -> Calls:
    rows, advantages = (
        data.packed(data.log_probs(lengths.sum(), 3), lengths),
        data.rewards(len(lengths)),
    )

    def loss(objective: Any) -> Any:
        options: dict[str, Any] = {"objective": objective, "ref_log_probs": rows[2], "beta": beta}
        return rk.policy_loss(rows[0], rows[1], advantages, **options).loss

    return {"ours": lambda: loss(chosen), "PPOClip": lambda: loss(rk.PPOClip())}


def logits(count: int, vocabulary: int) -> Calls:
    from trl.trainer.utils import entropy_from_logits, selective_log_softmax

    rng = np.random.default_rng(0)
    array = 3 * rng.standard_normal((count, vocabulary), np.float32)
    scores, tokens = torch.from_numpy(array), torch.from_numpy(rng.integers(vocabulary, size=count))
    halves, compiled = _as_bfloat16(array), peers.compiled(peers.log_probs_and_entropy)
    return {
        "ours": lambda: rk.log_probs_and_entropy(scores, tokens),
        "bfloat16": lambda: rk.log_probs_and_entropy(halves, tokens),
        "limit": memory_limit([array]),
        "torch.compile": lambda: compiled(scores, tokens),
        "TRL": lambda: (selective_log_softmax(scores, tokens), entropy_from_logits(scores)),
    }


def inside_verl(estimator: str, lengths: Lengths, width: int) -> Calls:
    from bench.verl_steps import steps

    return steps(estimator, lengths, width)


def _as_bfloat16(array: Any) -> Any:
    return array.astype(ml_dtypes.bfloat16)


def _bfloat16(arrays: list[Any], lengths: Lengths) -> list[rk.Ragged]:
    return data.packed(list(map(_as_bfloat16, arrays)), lengths)
