"""Calls on a machine that is not theirs alone: beside busy processes, and under Ctrl-C."""

import contextlib
import signal
import subprocess
import sys
import time
from collections.abc import Iterator

import numpy as np

import rlhf_kernels as rk
from rlhf_kernels._bench import data

SIZES = [2**17, 2**19, 2**22]
SPINNERS = [0, 1, 2, 6]


@contextlib.contextmanager
def spinning(count: int) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"]))
            stack.callback(process.kill)
        yield


def gain_from_threads(size: int, threads: int) -> float:
    """One thread's mean wall time over that of `threads`. The mean, because stalls are rare."""
    policy, ref = (x.reshape(-1, 2048) for x in data.log_probs(size, 2))
    calls_a_second = [0.0, 0.0]
    for _ in range(4):
        for side, count in enumerate((threads, 1)):
            rk.set_num_threads(count)
            start, calls = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < 0.25:
                rk.sequence_kl(policy, ref)
                calls += 1
            calls_a_second[side] += calls / elapsed
    return calls_a_second[0] / calls_a_second[1]


def slowest_interrupt() -> float:
    """The most seconds from a signal to KeyboardInterrupt, in a call of ten billion tokens."""
    rows = np.broadcast_to(np.ones(10**6), (10**4, 10**6))
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    delays = []
    for after in np.linspace(0.3, 0.5, 9):
        signal.setitimer(signal.ITIMER_REAL, after)
        start = time.perf_counter()
        with contextlib.suppress(KeyboardInterrupt):
            rk.sequence_kl(rows, rows, estimator="k3")
        delays.append(time.perf_counter() - start - after)
    signal.signal(signal.SIGALRM, before)
    return float(max(delays))
