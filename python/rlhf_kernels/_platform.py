"""Loads the extension: with torch's OpenMP runtime, and the threads and memory that it may use.

Importing this module loads nothing.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib.util
import math
import os
import resource
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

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


def pool_limit(root: Path = Path("/")) -> int:
    """The most bytes of dropped results to keep: an eighth of the machine's memory.

    The system takes back their pages but not their addresses, so where those are rationed it is 0.
    """
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    if any(limit != resource.RLIM_INFINITY for limit in limits):
        return 0
    with contextlib.suppress(OSError):
        if (root / "proc/sys/vm/overcommit_memory").read_text("ascii").strip() == "2":
            return 0
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 8


def cpu_quota(root: Path = Path("/")) -> int | None:
    """The CPUs that this process's control groups allow it, rounded up; None without a limit.

    OpenMP does not see a container's quota.
    """
    limits = []
    for folder in _own_groups(root):
        # Version 2 of control groups, then version 1. They write "max" and -1 for no limit.
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError, ValueError):
                words = " ".join((folder / name).read_text("ascii") for name in names).split()
                quota, period = map(int, words)
                if quota > 0 and period > 0:
                    limits.append(math.ceil(quota / period))
    return min(limits, default=None)


def _own_groups(root: Path) -> Iterator[Path]:
    """Each group above ours limits it too. A container often sees only its own, as the top one."""
    with contextlib.suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text("utf-8").splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            group = PurePosixPath(path.lstrip("/"))
            mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
            yield from (mount / part for part in (group, *group.parents))
