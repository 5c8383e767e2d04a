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
from bench.limit import memory_limit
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


@functools.lru_cache(maxsize=1)
def sweep_data(size: int) -> list[data.Floats]:
    calls_of.cache_clear()
    return [np.resize(x, (size // 500, 500)) for x in data.log_probs(10**6, 2)]


@pytest.mark.parametrize("contender", ["ours", "limit"])
@pytest.mark.parametrize("turn", TURNS)
@pytest.mark.parametrize("threads", THREADS)
@pytest.mark.parametrize("size", SWEEP)
def test_sweep(benchmark: Any, size: int, threads: int, turn: int, contender: str) -> None:
    rk.set_num_threads(threads)
    policy, ref = arrays = sweep_data(size)
    ours = functools.partial(rk.sequence_kl, policy, ref)
    np.testing.assert_allclose(ours()[-1], (policy[-1] - ref[-1]).sum(), atol=1e-3)
    benchmark.extra_info["case"] = (f"sweep {size}", threads, contender)
    measure(benchmark, ours if contender == "ours" else memory_limit(arrays), 0.2)
