"""What a head costs besides time: its memory, and the wait for Ctrl-C."""

import tracemalloc
import weakref

import numpy as np
import pytest
import torch

import rlhf_kernels as rk
from tests.support.fresh import output_of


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


@pytest.mark.parametrize("keeps_memory", ["0", "1"])
def test_hundreds_of_tiles_reuse_their_resident_memory(keeps_memory):
    code = """
        import torch, rlhf_kernels as rk
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1000
        head, tokens = rk.Head(torch.ones(10240, 4), torch.ones(49152, 4)), torch.arange(10240)
        before = peak()
        rk.log_probs_and_entropy(head, tokens)
        print(peak() - before)
    """
    assert float(output_of(code, RLHF_KERNELS_KEEP_MEMORY=keeps_memory)) < 60


def test_jsd_of_arrays_has_no_temporary():
    logits = np.zeros((8, 100_001), np.float32)[:, 1:]
    rk.jsd(logits, logits)  # which loads the modules
    assert peak_megabytes(lambda: rk.jsd(logits, logits, mask=[1, 0] * 4)) < 0.1


def test_a_large_support_takes_under_64_bytes_an_id():
    head = rk.Head(torch.ones(250, 2, requires_grad=True), torch.ones(4000, 2))
    ids = torch.arange(4000).expand(250, -1)

    def step():
        rk.log_probs_and_entropy(head, ids[:, 0], support=ids).log_probs.sum().backward()

    assert peak_megabytes(step) < 64


def test_a_teachers_logits_are_freed_by_the_backward_pass():
    with torch.inference_mode():
        teacher = torch.ones(2, 5)
    loss, alive = rk.jsd(torch.eye(2, 5, requires_grad=True), teacher).sum(), weakref.ref(teacher)
    del teacher
    loss.backward(retain_graph=True)
    loss.backward()
    assert alive() is None
    with pytest.raises(RuntimeError, match="backward through the graph a second time"):
        loss.backward()


def test_a_signal_stops_a_head_that_would_take_an_hour():
    """In a process of its own: Python drops an interrupt in Hypothesis's collector callback."""
    code = """
        import signal, time, rlhf_kernels as rk
        hidden = np.broadcast_to(np.ones(64, np.float32), (10**6, 64))
        head, start = rk.Head(hidden, hidden), time.monotonic()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 1, 30)
        try:
            rk.log_probs_and_entropy(head, np.zeros(10**6, int))
        except KeyboardInterrupt:
            print(time.monotonic() - start < 30)
    """
    assert output_of(code) == "True"
