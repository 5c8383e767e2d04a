"""Threads and instruction sets."""

from __future__ import annotations

from typing import Any

from rlhf_kernels import _core
from rlhf_kernels._call.options import integer
from rlhf_kernels._platform import MAX_THREADS
from rlhf_kernels._torch.opaque import opaque


@opaque
def set_num_threads(n: int) -> None:
    """Set the number of threads for every later call in this process.

    Results do not depend on it, and torch's own setting is not changed.

    Args:
        n: From 1 to 4096. It is cut down to four threads per CPU, or to 16 if that is more.
    """
    _core.set_num_threads(integer("n", n, 1, MAX_THREADS))


@opaque
def get_num_threads() -> int:
    """Return the threads that a large call uses if the cores are free: 1 in a forked child."""
    return _core.num_threads()


@opaque
def build_info() -> dict[str, Any]:
    """Describe this build and how it runs, for a bug report.

    Returns:
        A dict of `version`; `simd`, the instruction set in use; `simd_available`, lowest first;
        `threads`; and `openmp`, without which there is one thread.

    Examples:
        >>> build_info()["simd"] in build_info()["simd_available"]
        True
    """
    return {
        "version": _core.version,
        "simd": _core.selected_simd(),
        "simd_available": _core.available_simd(),
        "threads": get_num_threads(),
        "openmp": _core.has_openmp(),
    }
