"""Prints the steps and the efficiency of our plans, beside those of verl and of a greedy rule."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from tabulate import tabulate

import rlhf_kernels as rk
from rlhf_kernels._bench.data import Lengths
from tests.support.verl_plans import ATTENTION, cost, efficiency, verl_costs

# Responses, ranks and max_tokens.
CASES = [(256, 8, 16384), (512, 64, 32768), (2048, 64, 32768), (2048, 8, 16384), (8192, 8, 32768)]
SEEDS = range(3)


def draw(count: int, seed: int = 0) -> Lengths:
    return np.random.default_rng(seed).lognormal(8.1, 0.9, count).clip(1, 16384).astype(np.int64)


def _greedy(lengths: Lengths, ranks: int, max_tokens: int) -> Any:
    """Longest first, to the cheapest micro-batch that has room; then dealt out by cost."""
    for steps in itertools.count(-(-lengths.sum() // (ranks * max_tokens))):
        tokens, costs = np.zeros((2, steps * ranks))
        for length in np.sort(lengths)[::-1]:
            at = np.where(tokens + length <= max_tokens, costs, np.inf).argmin()
            tokens[at] += length
            costs[at] += cost(length)
        if tokens.max() <= max_tokens:
            return np.sort(costs).reshape(steps, ranks)


def _ours(lengths: Lengths, ranks: int, max_tokens: int) -> Any:
    plan = rk.plan_batches(lengths, max_tokens=max_tokens, ranks=ranks, attention=ATTENTION)
    return np.transpose([[cost(lengths[batch]) for batch in own] for own in plan.batches])


def _cell(plans: Sequence[Any]) -> str:
    return f"{np.mean(list(map(len, plans))):.1f}, {np.mean(list(map(efficiency, plans))):.4f}"


def main() -> None:
    lines = []
    for count, ranks, max_tokens in CASES:
        batches = [draw(count, seed) for seed in SEEDS]
        fewest = np.mean([np.ceil(x.sum() / (ranks * max_tokens)) for x in batches])
        found = [
            [plan(x, ranks, max_tokens) for x in batches] for plan in (_ours, _greedy, verl_costs)
        ]
        lines.append([f"{count:,}, {ranks}, {max_tokens:,}", f"{fewest:.1f}", *map(_cell, found)])
    headers = ["responses, ranks, `max_tokens`", "the tokens need", "ours", "greedy", "verl"]
    print(tabulate(lines, headers, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
