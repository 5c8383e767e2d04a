"""Workloads of an agentic step: a sampler's mismatch, turns, selected rows and trajectories."""

import math
from typing import Any

import numpy as np
import torch

import rlhf_kernels as rk
from rlhf_kernels._bench import data
from rlhf_kernels._bench.data import Lengths
from rlhf_kernels._bench.limit import LIMIT, memory_limit
from rlhf_kernels._bench.timing import Calls

TURN = 300


def _sampled(lengths: Lengths) -> list[Any]:
    """A trainer's log-probs, and those of a sampler that is as near as a stale copy."""
    trainer, other = data.log_probs(lengths.sum(), 2)
    return [trainer, trainer + (other - trainer) / 10]


def mismatch(lengths: Lengths) -> Calls:
    arrays = _sampled(lengths)
    rows = data.packed(arrays, lengths)
    return {"ours": lambda: rk.mismatch(*rows), LIMIT: memory_limit(arrays)}


def padded_mismatch(lengths: Lengths) -> Calls:
    from verl.trainer.ppo.rollout_corr_helper import compute_offpolicy_metrics

    (trainer, valid), (sampler, _) = (
        x.to_padded() for x in data.packed(_sampled(lengths), lengths)
    )
    a, b, mask = (torch.from_numpy(x).clone() for x in (trainer, sampler, valid.astype(np.int64)))

    def shared(metrics: dict[str, float], k3: str, chi2: str) -> tuple[float, ...]:
        # verl's chi2_token is a float32 mean near 1, less 1.
        return metrics["kl"], metrics[k3], 1 + metrics["chi2_token"], metrics[chi2]

    return {
        "ours": lambda: shared(rk.mismatch(a, b, mask=mask), "k3", "chi2_sequence"),
        "verl": lambda: shared(compute_offpolicy_metrics(a, b, mask), "k3_kl", "chi2_seq"),
    }


def rejection(lengths: Lengths, level: Any) -> Calls:
    arrays = _sampled(lengths)
    rows, (a, b) = data.packed(arrays, lengths), arrays
    starts = np.array(rows[0].offsets[:-1])
    band = (0.95, 1.05) if level == "token" else (0.999, 1.001)
    veto = None if level == "token" else (0.92, 1.1)

    def inside(log_ratios: Any, ends: Any) -> Any:
        return (log_ratios >= math.log(ends[0])) & (log_ratios <= math.log(ends[1]))

    def numpy() -> Any:
        d = a - b
        if level == "token":
            return inside(d, band)
        kept = inside(np.add.reduceat(d, starts) / lengths, band)
        return np.repeat(kept & np.logical_and.reduceat(inside(d, veto), starts), lengths)

    return {
        "ours": lambda: rk.rejection_mask(*rows, level=level, band=band, veto=veto),
        LIMIT: memory_limit(arrays, flags=a.size),
        "NumPy": numpy,
    }


def turns(lengths: Lengths, call: str) -> Calls:
    (x,), keep = data.log_probs(lengths.sum(), 1), data.mask(lengths, TURN)
    rows, mask = data.packed([x, keep], lengths)
    found = rk.Turns(mask)
    sums, sizes = found.sum(rows), found.lengths.values
    ends = np.flatnonzero(found.to_tokens(found.lengths, at="last").values) + 1
    # The peers are given each turn's place, as we are.
    edges = np.stack([ends - sizes, ends], 1).ravel()
    stretches, values = np.diff([0, *edges, len(x)]), np.zeros(len(edges) + 1, np.float32)
    values[1::2] = sums.values
    if call == "sum":
        return {
            "ours": lambda: found.sum(rows),
            LIMIT: memory_limit([x], spans=(ends - sizes, ends)),
            "NumPy": lambda: np.add.reduceat(x, edges[: -1 if ends[-1] == len(x) else None])[::2],
        }
    if call == "to_tokens":
        return {
            "ours": lambda: found.to_tokens(sums),
            LIMIT: memory_limit([], 1, size=len(x)),
            "NumPy": lambda: np.repeat(values, stretches),
        }
    return {"ours": lambda: rk.Turns(mask), LIMIT: memory_limit([keep])}


def select(lengths: Lengths) -> Calls:
    (rows,) = data.packed(data.log_probs(lengths.sum(), 1), lengths)
    keep = np.random.default_rng(4).random(len(lengths)) < 0.5
    same_bytes = rows[keep].values
    return {
        "ours": lambda: rows[keep],
        "plain copy": same_bytes.copy,
        "Python loop": lambda: np.concatenate([rows[row] for row in np.flatnonzero(keep)]),
    }


def trajectories(count: int, as_strings: bool) -> Calls:
    """Groups of 8 rollouts, each of two rows, all shuffled."""
    rng = np.random.default_rng(0)
    rollouts: Any = rng.permutation(count) // 2
    groups, rewards = rollouts // 8, data.rewards(count)
    if as_strings:
        names = data.uuids(count // 2)
        groups, rollouts = names[groups], names[rollouts]
    return {
        "ours": lambda: rk.group_advantages(rewards, groups, trajectories=rollouts),
        "no trajectories": lambda: rk.group_advantages(rewards, groups),
    }
