"""Loads the extension: with torch's OpenMP runtime, and the threads and memory that it may use.

Importing this module loads nothing.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib.util
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlhf_kernels._platform.limits import cpu_quota, pool_limit

MAX_THREADS = 4096
_INSTRUCTION_SETS = ["baseline", "avx2", "avx512", "neon"]


def settings(instruction_sets: Sequence[str] = _INSTRUCTION_SETS) -> tuple[int | None, str, bool]:
    """What our variables ask for, checked: threads, an instruction set, and kept memory."""
    threads = os.environ.get("RLHF_KERNELS_NUM_THREADS", "").strip()
    if threads and not (threads.isdecimal() and 1 <= int(threads) <= MAX_THREADS):
        raise ValueError(
            f"RLHF_KERNELS_NUM_THREADS must be an integer from 1 to {MAX_THREADS}, got {threads!r}"
        )
    simd = os.environ.get("RLHF_KERNELS_SIMD", "").strip().lower()
    if simd and simd not in instruction_sets:
        raise ValueError(f"RLHF_KERNELS_SIMD must be one of {instruction_sets}, got {simd!r}")
    keep = os.environ.get("RLHF_KERNELS_KEEP_MEMORY", "").strip()
    if keep not in ("", "0", "1"):
        raise ValueError(f"RLHF_KERNELS_KEEP_MEMORY must be 0 or 1, got {keep!r}")
    return int(threads) if threads else None, simd, keep != "0"


@functools.cache
def extension() -> Any:
    """`rlhf_kernels._core`, loaded and set up."""
    if sys.platform == "linux":
        _load_torchs_runtime()
    core = importlib.import_module("rlhf_kernels._core")
    if not getattr(sys, "_is_gil_enabled", lambda: True)():
        raise ImportError(
            "rlhf_kernels reads lists in place, which needs the GIL: "
            "run without PYTHON_GIL=0 and -X gil=0"
        )
    threads, simd, keeps_memory = settings(core.available_simd())
    if not threads and not os.environ.get("OMP_NUM_THREADS", "").strip():
        threads = min(cpu_quota() or MAX_THREADS, core.num_threads())
    if threads:
        core.set_num_threads(threads)
    if simd:
        core.select_simd(simd)
    if keeps_memory and sys.platform == "linux":
        core.set_pool_limit(pool_limit())
        # A child would share the kept pages, and each would be copied on its next write.
        os.register_at_fork(before=core.release_kept)
    if _forked_without_exec():
        core.mark_forked()
    if not core.has_openmp():
        # pip hides the build's own warning.
        warnings.warn(
            "rlhf_kernels was built without OpenMP and runs on one thread: install your "
            "compiler's OpenMP library (libomp for Clang) and reinstall",
            RuntimeWarning,
            stacklevel=2,
        )
    return core


def _load_torchs_runtime() -> None:
    # A wheel carries its own libgomp. Two runtimes spin against each other, which makes calls that
    # alternate with torch's ten times slower; a global one, loaded first, serves both.
    with contextlib.suppress(ImportError, ValueError, OSError):
        spec = importlib.util.find_spec("torch")
        if spec is not None and spec.origin is not None:
            package = Path(spec.origin).parent
            # Some aarch64 wheels keep it beside the package.
            for folder in (package / "lib", package.with_name("torch.libs")):
                for library in folder.glob("libgomp*"):
                    ctypes.CDLL(str(library), mode=ctypes.RTLD_GLOBAL)


def _forked_without_exec() -> bool:
    # Our fork handler cannot have seen a fork that came before the load, but Linux remembers it.
    try:
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
        return bool(int(flags) & 0x40)
    except (OSError, IndexError, ValueError):
        return False
