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
CASES = [
    pytest.param(index, threads, contender, id=f"{row.key}-{threads}-{contender}")
    for index, row in enumerate(ROWS)
    for threads in ([1] if row.one_thread_only else THREADS)
    for contender in ("ours", *row.targets)
]


@functools.lru_cache(maxsize=1)
def calls_of(index: int, threads: int) -> Calls:
    for setter in (rk.set_num_threads, torch.set_num_threads, numba.set_num_threads):
        setter(threads)
    return ROWS[index].build()


def measure(benchmark: Any, call: Callable[[], Any], seconds: float) -> Any:
    """Warms the call up, times it for about `seconds`, and returns its result."""
    result = call()
    start = time.perf_counter()
    call()
    once = time.perf_counter() - start
    iterations = max(1, int(1e-3 / once))
    benchmark.pedantic(call, iterations=iterations, rounds=max(2, int(seconds / once / iterations)))
    return result


@pytest.mark.parametrize(("index", "threads", "contender"), CASES)
def test_row(benchmark: Any, index: int, threads: int, contender: str) -> None:
    row: Row = ROWS[index]
    calls = calls_of(index, threads)
    benchmark.extra_info["case"] = (row.key, threads, contender)
    result = measure(benchmark, calls[contender], 0.7)
    if row.same_results and contender not in ("limit", "reused limit", "bfloat16"):
        # A peer that computed something else would be no peer.
        np.testing.assert_allclose(np.ravel(result), np.ravel(calls["ours"]()), 1e-3, 1e-2)


@pytest.mark.parametrize("threads", THREADS)
@pytest.mark.parametrize("size", SWEEP)
def test_sweep(benchmark: Any, size: int, threads: int) -> None:
    calls_of.cache_clear()
    rk.set_num_threads(threads)
    policy, ref = (np.resize(x, (size // 500, 500)) for x in data.log_probs(10**6, 2))
    benchmark.extra_info["case"] = ("sweep", threads, str(size))
    kl = measure(benchmark, lambda: rk.sequence_kl(policy, ref), 0.3)
    np.testing.assert_allclose(kl[-1], (policy[-1] - ref[-1]).sum(), atol=1e-3)
