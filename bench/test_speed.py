"""Checks and times every row; conftest.py prints the results, or publishes them."""

import functools
from collections.abc import Iterator

import numba
import numpy as np
import pytest
import torch

import rlhf_kernels as rk
from bench import sharing
from bench.results import Results
from bench.rows import OTHER_WORK, ROWS, SWEEP, Row
from rlhf_kernels import _core
from rlhf_kernels._bench import agreement, data
from rlhf_kernels._bench.limit import LIMIT, memory_limit
from rlhf_kernels._bench.timing import in_turn, thread_counts, using_threads

THREADS = thread_counts()
SIMD = rk.build_info()["simd"]
CASES = [
    pytest.param(row, threads, id=f"{row.key}-{threads}")
    for row in ROWS
    for threads in THREADS[row.threads]
    if row.simd in (None, *rk.build_info()["simd_available"])
]


@pytest.fixture(autouse=True)
def _restore_settings() -> Iterator[None]:
    yield
    rk.set_num_threads(THREADS[0])
    _core.select_simd(SIMD)


@pytest.mark.parametrize(("row", "threads"), CASES)
def test_row(results: Results, row: Row, threads: int) -> None:
    _core.select_simd(row.simd or SIMD)
    with using_threads(threads, torch, numba):
        built = row.build()
        calls = {name: built[name] for name in ("ours", *row.targets)}
        agreement.check_peers(calls, row.targets.keys() - OTHER_WORK)
        results.samples[row.key, threads] = in_turn(calls)


@pytest.mark.parametrize("threads", THREADS)
@pytest.mark.parametrize("size", SWEEP)
def test_sweep(results: Results, size: int, threads: int) -> None:
    rk.set_num_threads(threads)
    policy, ref = arrays = [np.resize(x, (size // 500, 500)) for x in data.log_probs(10**6, 2)]
    ours = functools.partial(rk.sequence_kl, policy, ref)
    agreement.check((policy[-2:] - ref[-2:]).sum(1), ours()[-2:])
    results.samples[f"sweep {size}", threads] = in_turn({"ours": ours, LIMIT: memory_limit(arrays)})


@pytest.mark.parametrize("spinners", sharing.SPINNERS)
def test_busy(results: Results, spinners: int) -> None:
    with sharing.spinning(spinners):
        results.busy[spinners] = [sharing.gain_from_threads(n, THREADS[0]) for n in sharing.SIZES]


def test_interrupt(results: Results) -> None:
    results.interrupt = sharing.slowest_interrupt()
