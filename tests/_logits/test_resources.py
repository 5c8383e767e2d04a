"""What a head costs besides time: its memory, and the wait for Ctrl-C."""

import signal
import tracemalloc

import numpy as np
import pytest
import torch

import rlhf_kernels as rk


def peak_megabytes(call):
    """Tiles and gradients are NumPy's memory, which Python traces."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_two_capped_heads_never_hold_their_240_mb_of_logits(dtype):
    def head():
        parts = (torch.randn(rows, 4).to(dtype).requires_grad_() for rows in (5000, 12000))
        return rk.Head(*parts, softcap=30)

    assert 20 < peak_megabytes(lambda: rk.jsd(head(), head()).sum().backward()) < 80


def test_jsd_of_arrays_has_no_temporary():
    logits = np.zeros((8, 100_001), np.float32)[:, 1:]
    rk.jsd(logits, logits)  # which loads the modules
    assert peak_megabytes(lambda: rk.jsd(logits, logits, mask=[1, 0] * 4)) < 0.1


def test_a_signal_stops_a_head_that_would_take_an_hour():
    hidden = np.broadcast_to(np.ones(64, np.float32), (10**6, 64))
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 1)
        with pytest.raises(KeyboardInterrupt):
            rk.log_probs_and_entropy(rk.Head(hidden, hidden), np.zeros(10**6, int))
    finally:
        signal.signal(signal.SIGALRM, before)
