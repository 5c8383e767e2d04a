"""How far a call raises the peak memory of a fresh process: `python -m bench.memory`."""

import multiprocessing
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

import rlhf_kernels as rk
from bench import peers


def _logits(library: str, backward: bool) -> Callable[[], object]:
    function = rk.log_probs_and_entropy if library == "ours" else peers.log_probs_and_entropy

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


def _peak() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _growth(name: str) -> int:
    call = CASES[name]()
    Path("/proc/self/clear_refs").write_text("5")  # forget the set-up's peak
    before = _peak()
    call()
    return _peak() - before


def extra_megabytes() -> dict[str, float]:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        return {name: pool.apply(_growth, (name,)) / 1e6 for name in CASES}


if __name__ == "__main__":
    for case, megabytes in extra_megabytes().items():
        print(f"{megabytes:8.1f} MB  {case}")
