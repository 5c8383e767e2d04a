"""Our plans against verl's: its balancing of ranks, and then each rank's micro-batches."""

import numpy as np
import pytest

import rlhf_kernels as rk
from tests.support.verl_plans import ATTENTION, efficiency, verl_costs


@pytest.mark.parametrize(
    ("count", "ranks", "max_tokens"),
    [(16, 2, 32768), (32, 4, 16384), (64, 2, 10**6), (128, 8, 32768), (128, 4, 16384)],
)
def test_no_more_steps_and_at_as_many_no_less_efficient(count, ranks, max_tokens):
    for seed in range(4):
        lengths = np.random.default_rng(seed).lognormal(8.1, 0.9, count).clip(1, 16384).astype(int)
        plan = rk.plan_batches(lengths, max_tokens=max_tokens, ranks=ranks, attention=ATTENTION)
        theirs = verl_costs(lengths, ranks, max_tokens)
        assert (len(plan.batches[0]), -plan.efficiency) <= (len(theirs), -efficiency(theirs))
