"""Times every contender of every row; conftest.py turns the times into ratios."""

import functools
import time
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import pytest
import torch

import rlhf_kernels as rk
from bench import data
from bench.rows import ROWS, SWEEP, Row
from bench.workloads import Calls

THREADS = sorted({rk.get_num_threads(), 1}, reverse=True)
# Contenders take turns, so that a slow spell of the machine does not fall on one of them alone.
TURNS = range(3)
CASES = [
    pytest.param(index, threads, contender, turn, id=f"{row.key}-{threads}-{contender}-{turn}")
    for index, row in enumerate(ROWS)
    for threads in ([1] if row.one_thread_only else THREADS)
    for turn in TURNS
    for contender in ("ours", *row.targets)
]


@functools.lru_cache(maxsize=1)
def calls_of(index: int, threads: int) -> Calls:
    for setter in (rk.set_num_threads, torch.set_num_threads, numba.set_num_threads):
        setter(threads)
    return ROWS[index].build()


def measure(benchmark: Any, call: Callable[[], Any], seconds: float) -> None:
    start = time.perf_counter()
    call()
    once = time.perf_counter() - start
    iterations = max(1, int(1e-3 / once))
    benchmark.pedantic(call, iterations=iterations, rounds=max(1, int(seconds / once / iterations)))


@pytest.mark.parametrize(("index", "threads", "contender", "turn"), CASES)
def test_row(benchmark: Any, index: int, threads: int, contender: str, turn: int) -> None:
    row: Row = ROWS[index]
    calls = calls_of(index, threads)
    if turn == 0 and row.same_results and contender not in ("limit", "reused limit", "bfloat16"):
        # A peer that computed something else would be no peer.
        found, expected = calls[contender](), calls["ours"]()
        np.testing.assert_allclose(np.ravel(found), np.ravel(expected), 1e-3, 1e-2)
    benchmark.extra_info["case"] = (row.key, threads, contender)
    measure(benchmark, calls[contender], 0.3)


@pytest.mark.parametrize("threads", THREADS)
@pytest.mark.parametrize("size", SWEEP)
def test_sweep(benchmark: Any, size: int, threads: int) -> None:
    calls_of.cache_clear()
    rk.set_num_threads(threads)
    policy, ref = (np.resize(x, (size // 500, 500)) for x in data.log_probs(10**6, 2))
    benchmark.extra_info["case"] = ("sweep", threads, str(size))
    kl = rk.sequence_kl(policy, ref)
    measure(benchmark, lambda: rk.sequence_kl(policy, ref), 0.7)
    np.testing.assert_allclose(kl[-1], (policy[-1] - ref[-1]).sum(), atol=1e-3)
