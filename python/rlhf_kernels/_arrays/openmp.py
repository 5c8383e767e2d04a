"""Loads the extension so that it shares torch's OpenMP runtime."""

from __future__ import annotations

import contextlib
import ctypes
import importlib.util
import sys
from pathlib import Path


def _load_torchs_runtime() -> None:
    # A wheel carries its own libgomp. Two runtimes spin against each other, which makes calls that
    # alternate with torch's ten times slower; a global one, loaded first, serves both.
    with contextlib.suppress(ImportError, ValueError, OSError):
        spec = importlib.util.find_spec("torch")
        if spec is not None and spec.origin is not None:
            for library in Path(spec.origin).parent.glob("lib/libgomp*"):
                ctypes.CDLL(str(library), mode=ctypes.RTLD_GLOBAL)


def _forked_without_exec() -> bool:
    # Our fork handler cannot have seen a fork that came before the import, but Linux remembers it.
    try:
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
        return bool(int(flags) & 0x40)
    except (OSError, IndexError, ValueError):
        return False


if sys.platform == "linux":
    _load_torchs_runtime()

if _forked_without_exec():
    importlib.import_module("rlhf_kernels._core").mark_forked()
