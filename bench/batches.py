"""Workloads that come before and after the kernels: masks from token ids, plans, and `mean`."""

from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import rlhf_kernels as rk
from bench import plans
from rlhf_kernels._bench import data, peers
from rlhf_kernels._bench.data import Lengths
from rlhf_kernels._bench.limit import LIMIT, memory_limit
from rlhf_kernels._bench.timing import Call, Calls
from tests.support.verl_plans import ATTENTION, micro_batches

# As in Qwen's chats.
OPEN, CLOSE, PAD, NEWLINE, USER, ASSISTANT = 151644, 151645, 151643, 198, 872, 77091
SHAPE = 1024, 8192


def _text() -> NDArray[np.int64]:
    """Random words, with a line break for every 30."""
    rng = np.random.default_rng(0)
    return np.where(rng.random(SHAPE) < 1 / 30, NEWLINE, rng.integers(1000, 70_000, SHAPE))


def completion_mask(padded: bool) -> Calls:
    """Unless the rows are padded, each stops at its last token, so that all must be read."""
    ids, width = _text(), SHAPE[1]
    lengths = data.log_normal(len(ids)) if padded else np.full(len(ids), width)
    ids[np.arange(width) >= lengths[:, None]] = PAD
    ids[np.arange(len(ids)), lengths - 1] = CLOSE
    tokens = torch.from_numpy(ids)

    def in_torch() -> Any:
        stops = (tokens == CLOSE) | (tokens == PAD)
        last = torch.where(stops.any(1), stops.byte().argmax(1), width)
        return torch.arange(width) <= last[:, None]

    return {
        "ours": lambda: rk.completion_mask(tokens, [CLOSE, PAD]),
        LIMIT: memory_limit([ids.view(np.uint32)], lengths=2 * lengths, flags=ids.size),
        "torch": in_torch,
    }


def span_mask() -> Calls:
    """Chats in which the user's and the assistant's turns have 300 tokens on average."""
    ids, rng = _text(), np.random.default_rng(1)
    for row in ids:
        starts = np.cumsum(rng.integers(10, 590, 60))
        for turn, at in enumerate(starts[starts < len(row) - 5]):
            row[at : at + 5] = CLOSE, NEWLINE, OPEN, ASSISTANT if turn % 2 else USER, NEWLINE
    tokens = torch.from_numpy(ids)

    def in_torch() -> Any:
        edges = torch.zeros(SHAPE, dtype=torch.int8)
        edges[:, 3:] = (tokens[:, :-3] == OPEN) & (tokens[:, 1:-2] == ASSISTANT)
        edges[:, 3:] *= tokens[:, 2:-1] == NEWLINE
        edges[:, 1:] -= (tokens[:, :-1] == CLOSE).char()
        latest = (torch.arange(SHAPE[1]) * (edges != 0)).cummax(1).values
        return edges.gather(1, latest) > 0

    return {
        "ours": lambda: rk.span_mask(tokens, [OPEN, ASSISTANT, NEWLINE], CLOSE),
        LIMIT: memory_limit([ids], flags=ids.size),
        "torch": in_torch,
    }


def mean(lengths: Lengths, padded: bool) -> Calls:
    batch = data.Batch(lengths, 1)
    array = batch.padded[0] if padded else batch.arrays[0]
    leaf = torch.from_numpy(array).requires_grad_()
    x = leaf if padded else rk.Ragged.from_lengths(leaf, lengths)
    mask = torch.from_numpy(batch.valid) if padded else None

    def in_torch() -> Any:
        return leaf.mean() if mask is None else (leaf * mask).sum() / mask.sum()

    # Each pass has its own traffic: the first reads, and the second writes.
    side = batch.valid if padded else None
    reads = memory_limit([array], side=side, lengths=lengths if padded else None)
    writes = memory_limit([], 1, side=side, size=array.size)

    def both(read: Call, write: Call) -> Call:
        return lambda: (read(), write())

    return {
        "ours": lambda: peers.backward(rk.mean(x, mask=mask), leaf),
        LIMIT: list(map(both, reads, writes)),
        "torch": lambda: peers.backward(in_torch(), leaf),
    }


def _our_plan(lengths: Lengths) -> rk.Plan:
    return rk.plan_batches(lengths, max_tokens=32768, ranks=64, attention=ATTENTION)


def plan() -> Calls:
    lengths = plans.draw(65536)
    share = lengths[np.argsort(lengths)[31::64]]  # as verl balances its ranks, and not timed
    return {
        "ours": partial(_our_plan, lengths),
        "verl's one rank": partial(micro_batches, share, 32768),
    }


def plan_growth() -> Calls:
    lengths = plans.draw(655_360)
    return {
        "ours": partial(_our_plan, lengths),
        "ten tenths": lambda: list(map(_our_plan, np.split(lengths, 10))),
    }
