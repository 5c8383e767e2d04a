import hashlib
import math
import sys

import ml_dtypes
import numpy as np
import pytest

import rlhf_kernels as rk


class Case:
    """Random arguments. The budget is from a tight one to one that holds everything."""

    def __init__(self, seed, count):
        rng = np.random.default_rng(seed)
        self.lengths = [
            rng.lognormal(5, 1, count),
            rng.uniform(260, 500, count),
            rng.lognormal(6, 1, count).clip(max=512),
            rng.integers(0, 3, count),
        ][seed % 4].astype(int)
        groups = rng.integers(count // 2 + 1, size=count) if seed % 3 == 0 else None
        pad_to, attention = rng.choice([1, 1, 64]), rng.choice([0, 0.002, 5])
        self.labels = np.arange(count) if groups is None else groups
        self.padded = -(-self.lengths // pad_to) * pad_to
        self.costs = self.padded + attention * self.padded**2.0
        self.items = [np.flatnonzero(self.labels == x) for x in np.unique(self.labels)]
        self.sizes = [self.padded[item].sum() for item in self.items]
        self.max_tokens = int(max([1, *self.sizes]) * rng.choice([1, 1.3, 2.1, 3, 20]))
        self.ranks = int(rng.choice([1, 2, 3, 8] if count > 9 else [1, 2, 2, 3]))
        options = {"groups": groups, "pad_to": pad_to, "attention": attention}
        self.plan = rk.plan_batches(
            self.lengths, max_tokens=self.max_tokens, ranks=self.ranks, **options
        )
        self.steps = len(self.plan.batches[0])

    def efficiency(self, time):
        return self.costs.sum() / (self.ranks * time) if time else 1


def first_fit_decreasing(sizes, room):
    bins = []
    for size in sorted(sizes, reverse=True):
        at = next((at for at, used in enumerate(bins) if used + size <= room), len(bins))
        bins[at : at + 1] = [sum(bins[at : at + 1]) + size]
    return len(bins)


def partitions(items):
    if not items:
        yield []
        return
    for rest in partitions(items[1:]):
        yield [items[0], *rest]
        for at, part in enumerate(rest):
            yield [*rest[:at], items[0] + part, *rest[at + 1 :]]


@pytest.mark.parametrize("count", [0, 1, 2, 5, 12, 13, 20, 64, 300])
def test_every_promise(count):
    for seed in range(36):
        case = Case(seed, count)
        batches = [batch for own in case.plan.batches for batch in own]
        assert list(map(len, case.plan.batches)) == [case.steps] * case.ranks
        assert all(type(x) is np.ndarray and x.dtype == np.int64 for x in batches)
        assert sorted(row for batch in batches for row in batch) == list(range(count))
        assert all(case.padded[batch].sum() <= case.max_tokens for batch in batches)
        assert sum(len(batch) > 0 for batch in batches) == min(len(batches), len(case.items))

        together = [np.split(x, np.flatnonzero(np.diff(case.labels[x])) + 1) for x in batches]
        found = [run.tolist() for runs in together for run in runs if len(run)]
        assert sorted(found) == sorted(item.tolist() for item in case.items)

        needed = first_fit_decreasing(case.sizes, case.max_tokens)
        assert case.steps <= math.ceil(needed / case.ranks)
        times = np.max([[case.costs[x].sum() for x in own] for own in case.plan.batches], axis=0)
        assert case.plan.efficiency == pytest.approx(case.efficiency(times.sum()), rel=1e-12)
        assert (np.diff(times) <= 1e-9 * times[1:]).all()


@pytest.mark.parametrize("seed", range(120))
def test_no_small_plan_is_better(seed):
    case = Case(seed, 4 + seed % 5)
    # A complex number carries a micro-batch's tokens and its cost.
    items = [complex(case.padded[item].sum(), case.costs[item].sum()) for item in case.items]
    others = []
    for parts in partitions(items):
        steps = math.ceil(len(parts) / case.ranks)
        fits = max(part.real for part in parts) <= case.max_tokens
        if fits and len(parts) == min(len(items), steps * case.ranks):
            costs = sorted((part.imag for part in parts), reverse=True)
            others.append((steps, sum(costs[:: case.ranks])))
    steps, time = min(others)
    assert (case.steps, case.plan.efficiency) == (steps, pytest.approx(case.efficiency(time)))


@pytest.mark.parametrize("copies", [1, 2, 20])
def test_fewer_steps_than_first_fit_decreasing(copies):
    lengths = [5, 4, 3, 3, 3, 2] * copies
    plan = rk.plan_batches(lengths, max_tokens=10)
    assert len(plan.batches[0]) == 2 * copies < first_fit_decreasing(lengths, 10)


def test_a_long_response_has_company_in_its_step():
    plan = rk.plan_batches([100] + [5] * 24, max_tokens=100, ranks=2)
    assert [list(map(len, own)) for own in plan.batches] == [[1, 2], [20, 2]]
    assert plan.efficiency == 1


@pytest.mark.parametrize("threads", [1, 3])
def test_the_same_plan_on_any_machine(simd, threads):
    rk.set_num_threads(threads)
    lengths = [200 + pow(7, at, 4801) for at in range(700)]
    plan = rk.plan_batches(lengths, max_tokens=9000, ranks=6, attention=1 / 24576)
    listed = [[batch.tolist() for batch in own] for own in plan.batches]
    digest = hashlib.sha256(repr((listed, plan.efficiency)).encode()).hexdigest()
    assert digest[:12] == "99d72833b364"  # any change to the search changes this


@pytest.mark.parametrize("groups", [2, list("aabbcc"), [(0, "a")] * 2 + [(1, "a")] * 2 + [7, 7]])
def test_pairs(groups):
    plan = rk.plan_batches(np.float32([4, 4, 1, 3, 2, 2]), max_tokens=8, groups=groups)
    assert sorted(batch.tolist() for batch in plan.batches[0]) == [[0, 1], [2, 3, 4, 5]]


def test_extreme_options():
    lengths = 2**40 + np.arange(20)
    plan = rk.plan_batches(lengths, max_tokens=sys.maxsize, ranks=4, attention=1e308)
    assert [list(map(len, own)) for own in plan.batches] == [[5]] * 4
    assert plan.efficiency == pytest.approx(1)


@pytest.mark.parametrize(
    ("lengths", "options", "error", "message"),
    [
        ([3, 11], {}, ValueError, "^response 1 has 11 tokens, but max_tokens is 10$"),
        ([3, 9], {"pad_to": 4}, ValueError, "^response 1 has 12 tokens once padded, but"),
        ([1, 1, 5, 6], {"groups": 2}, ValueError, "^group 1 by .* of response 2, has 11 "),
        ([1, -1], {}, ValueError, "lengths must not be negative, got -1 at response 1"),
        ([1, 2.5], {}, ValueError, "lengths must be whole numbers, got 2.5 at response 1"),
        ([None], {}, ValueError, "lengths must be whole numbers, got nan at response 0"),
        (np.array([257], ml_dtypes.bfloat16), {"max_tokens": 256}, ValueError, "may have rounded"),
        (np.uint64([2**64 - 1]), {"max_tokens": sys.maxsize}, ValueError, r"add up to 2\*\*53"),
        ([[1, 2]], {}, ValueError, "lengths must be per response"),
        ([1, 2], {"groups": [1]}, ValueError, "groups has 1 labels, but there are 2"),
        ([1], {"max_tokens": 0}, ValueError, "max_tokens must be from 1"),
        ([1], {"max_tokens": 8.5}, TypeError, "max_tokens must be an integer"),
        ([1], {"ranks": 10**9}, ValueError, "ranks must be from 1 to 1048576"),
        ([1], {"pad_to": 0}, ValueError, "pad_to must be from 1"),
        ([1], {"attention": -1}, ValueError, "attention must be a finite number >= 0"),
    ],
)
def test_bad_arguments(lengths, options, error, message):
    with pytest.raises(error, match=message):
        rk.plan_batches(lengths, **{"max_tokens": 10} | options)
