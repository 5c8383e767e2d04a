"""Checks and times every row; conftest.py prints the results, or publishes them."""

import functools
import subprocess
import sys
from collections.abc import Iterator
from typing import cast

import numba
import numpy as np
import pytest
import torch

import rlhf_kernels as rk
from bench import sharing
from bench.page import SIDES, STAGES
from bench.rows import OTHER_WORK, ROWS, SWEEP, Row
from bench.samples import Results
from rlhf_kernels import _core
from rlhf_kernels._bench import agreement, data
from rlhf_kernels._bench.limit import LIMIT, memory_limit
from rlhf_kernels._bench.timing import (
    Call,
    after_idling,
    in_turn,
    ratio,
    thread_counts,
    using_threads,
)

THREADS = thread_counts()
SIMD = rk.build_info()["simd"]
CASES = [
    pytest.param(row, threads, id=f"{row.key}-{threads}")
    for row in ROWS
    for threads in THREADS[row.threads]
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
        if (row.idles or row.key in STAGES) and threads == THREADS[0]:
            sides = [side for side in SIDES if side in calls] if row.key in STAGES else ["ours"]
            results.idle[row.key] = {side: after_idling(cast(Call, calls[side])) for side in sides}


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


def test_import(results: Results) -> None:
    def fresh_process(code: str) -> Call:
        return functools.partial(subprocess.run, [sys.executable, "-c", code], check=True)

    ours = fresh_process("import rlhf_kernels as rk; rk.policy_loss, rk.ppo_advantages")
    samples = in_turn({"ours": ours, "NumPy": fresh_process("import numpy")})
    results.import_ratio = ratio(samples["ours"], samples["NumPy"]).median


def test_interrupt(results: Results) -> None:
    results.interrupt = sharing.slowest_interrupt()
