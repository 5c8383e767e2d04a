"""Checks and times every row; conftest.py prints the results, or publishes them."""

import functools
from collections.abc import Iterator

import numba
import numpy as np
import pytest
import torch

import rlhf_kernels as rk
from bench import agreement, data, sharing
from bench.limit import memory_limit
from bench.report import Results
from bench.rows import OTHER_WORK, ROWS, SWEEP, Row
from bench.timing import in_turn
from rlhf_kernels import _core

THREADS = sorted({rk.get_num_threads(), 1}, reverse=True)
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
    for setter in (rk.set_num_threads, torch.set_num_threads, numba.set_num_threads):
        setter(threads)
    _core.select_simd(row.simd or SIMD)
    built = row.build()
    calls = {name: built[name] for name in ("ours", *row.targets)}
    for name in row.targets.keys() - OTHER_WORK:
        peer, ours = calls[name], calls["ours"]
        assert callable(peer)
        assert callable(ours)
        agreement.check(peer(), ours())
    results.samples[row.key, threads] = in_turn(calls)


@pytest.mark.parametrize("threads", THREADS)
@pytest.mark.parametrize("size", SWEEP)
def test_sweep(results: Results, size: int, threads: int) -> None:
    rk.set_num_threads(threads)
    policy, ref = arrays = [np.resize(x, (size // 500, 500)) for x in data.log_probs(10**6, 2)]
    ours = functools.partial(rk.sequence_kl, policy, ref)
    agreement.check((policy[-2:] - ref[-2:]).sum(1), ours()[-2:])
    results.samples[f"sweep {size}", threads] = in_turn(
        {"ours": ours, "limit": memory_limit(arrays)}
    )


@pytest.mark.parametrize("spinners", sharing.SPINNERS)
def test_busy(results: Results, spinners: int) -> None:
    with sharing.spinning(spinners):
        results.busy[spinners] = [sharing.gain_from_threads(n, THREADS[0]) for n in sharing.SIZES]


def test_interrupt(results: Results) -> None:
    results.interrupt = sharing.slowest_interrupt()
