"""The steps and the efficiency of our plans, beside verl's and a greedy rule's: `make bench-plans`.

Each figure is a mean over three batches of log-normal lengths. verl plans with its own functions,
for ranks and then for micro-batches. A plan that saves a step has fuller micro-batches, and so may
be up to 0.001 less efficient than one that does not.
"""

import itertools
from typing import Any

import numpy as np

import rlhf_kernels as rk
from bench import publishing
from rlhf_kernels._bench import describing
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


def _compare(count: int, ranks: int, max_tokens: int) -> publishing.Record:
    batches = [draw(count, seed) for seed in SEEDS]
    fewest = np.mean([np.ceil(x.sum() / (ranks * max_tokens)) for x in batches])
    record = {"responses": count, "ranks": ranks, "max_tokens": max_tokens, "fewest_steps": fewest}
    for name, planner in {"our": _ours, "greedy": _greedy, "verl": verl_costs}.items():
        plans = [planner(lengths, ranks, max_tokens) for lengths in batches]
        record[f"{name}_steps"] = np.mean(list(map(len, plans)))
        record[f"{name}_efficiency"] = np.mean(list(map(efficiency, plans)))
    return record


def main() -> None:
    flags = publishing.parser(__doc__).parse_args()
    tables = {"plans": [_compare(*case) for case in CASES]}
    publishing.show("plans", describing.machine(np), tables, publish=flags.publish)


if __name__ == "__main__":
    main()
