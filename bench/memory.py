"""How far a call raises the peak memory of a fresh process: `python -m bench.memory`."""

import ctypes
import multiprocessing
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import rlhf_kernels as rk
from bench import layouts
from rlhf_kernels import _core
from rlhf_kernels._bench import peers


def _logits(library: str, backward: bool) -> Callable[[], object]:
    function = rk.log_probs_and_entropy if library == "ours" else peers.torch_log_probs_and_entropy

    def call(logits: torch.Tensor, tokens: torch.Tensor) -> None:
        log_probs, entropy = function(logits.requires_grad_(backward), tokens)
        if backward:
            torch.autograd.grad((log_probs + entropy).sum(), logits)

    call(torch.randn(8, 10**4), torch.zeros(8, dtype=torch.long))
    data = torch.randn(512, 151936), torch.zeros(512, dtype=torch.long)
    return lambda: call(*data)


def _sequence_kl(tokens: int) -> Callable[[], object]:
    x = np.ones((tokens // 2000, 2000), np.float32)
    rk.sequence_kl(x[:100], x[:100])
    return lambda: rk.sequence_kl(x, x)


CASES: dict[str, Callable[[], Callable[[], object]]] = {
    "`log_probs_and_entropy` on 311 MB of logits": lambda: _logits("ours", False),
    "the same in torch": lambda: _logits("torch", False),
    "`log_probs_and_entropy` with backward (the gradient is 311 MB)": lambda: _logits("ours", True),
    "the same in torch, with backward": lambda: _logits("torch", True),
    "`sequence_kl`, 17M tokens": lambda: _sequence_kl(17 * 10**6),
    "`sequence_kl`, 170M tokens": lambda: _sequence_kl(170 * 10**6),
}


def status(field: str) -> int:
    return 1024 * int(re.findall(field + r":\s*(\d+)", Path("/proc/self/status").read_text())[0])


def forget_peak() -> None:
    # Or a call could hide in what was freed before it.
    ctypes.CDLL(None).malloc_trim(0)
    _core.release_kept()
    Path("/proc/self/clear_refs").write_text("5")


def rise(call: Callable[[], Any]) -> tuple[int, Any]:
    forget_peak()
    before = status("VmHWM")
    result = call()
    return status("VmHWM") - before, result


def _peak(name: str) -> int:
    return rise(CASES[name]())[0]


def _scratch(layout: str, times: int) -> int:
    layouts.LAYOUTS[layout](rk.Ragged.from_lists([np.ones(10**5, np.float32)] * 2))()
    extra, result = rise(layouts.repeated_batch(layout, times))
    parts: Any = result if isinstance(result, tuple) else [result]
    return max(0, extra - sum((x.values if isinstance(x, rk.Ragged) else x).nbytes for x in parts))


def in_a_fresh_process(measure: Callable[[], int]) -> float:
    """In megabytes."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return round(pool.apply(measure) / 1e6, 1)


def peaks() -> dict[str, float]:
    return {name: in_a_fresh_process(partial(_peak, name)) for name in CASES}


def scratch() -> dict[str, dict[str, float]]:
    return {
        layout: {
            size: in_a_fresh_process(partial(_scratch, layout, times))
            for size, times in (("4M tokens", 1), ("43M tokens", 10))
        }
        for layout in layouts.LAYOUTS
    }


if __name__ == "__main__":
    for name, megabytes in (peaks() | scratch()).items():
        print(name, megabytes)
