"""Threads and instruction sets."""

from __future__ import annotations

import os
import warnings
from typing import Any

from rlhf_kernels import _core
from rlhf_kernels._arrays.opaque import opaque
from rlhf_kernels._arrays.options import integer
from rlhf_kernels._arrays.quota import cpu_quota

_MAX_THREADS = 4096


@opaque
def set_num_threads(n: int) -> None:
    """Set the number of threads for every later call in this process.

    Results do not depend on it, and torch's own setting is not changed.

    Args:
        n: From 1 to 4096. It is cut down to four threads a CPU, or to 16 if that is more.
    """
    _core.set_num_threads(integer("n", n, 1, _MAX_THREADS))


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


def _configure() -> None:
    if threads := os.environ.get("RLHF_KERNELS_NUM_THREADS", "").strip():
        try:
            set_num_threads(int(threads))
        except ValueError:
            raise ValueError(
                f"RLHF_KERNELS_NUM_THREADS must be an integer from 1 to {_MAX_THREADS}, "
                f"got {threads!r}"
            ) from None
    elif not os.environ.get("OMP_NUM_THREADS", "").strip() and (quota := cpu_quota()):
        set_num_threads(min(quota, get_num_threads()))
    simd = os.environ.get("RLHF_KERNELS_SIMD", "").strip().lower()
    if simd and not _core.select_simd(simd):
        raise ValueError(
            f"RLHF_KERNELS_SIMD must be one of {_core.available_simd()} on this CPU, got {simd!r}"
        )
    if not _core.has_openmp():
        # pip hides the build's own warning.
        warnings.warn(
            "rlhf_kernels was built without OpenMP and runs on one thread: install your "
            "compiler's OpenMP library (libomp for Clang) and reinstall",
            RuntimeWarning,
            stacklevel=2,
        )


_configure()
