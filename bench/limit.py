"""The memory limit, from stream.cpp, compiled for this very CPU."""

import ctypes
import functools
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import rlhf_kernels as rk
from bench.timing import Call

_SHAPES = {(0, 1), (1, 0), (2, 0), (3, 1), (3, 2)}  # the (reads, writes) that stream.cpp has


@functools.cache
def _stream() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "stream.so")
        flags = ["-O3", "-march=native", "-fopenmp", "-shared", "-fPIC", "-o", library]
        source = Path(__file__).with_name("stream.cpp")
        subprocess.run([os.environ.get("CXX", "c++"), *map(str, flags), source], check=True)
        function = ctypes.CDLL(str(library)).stream
    pointer, small, large = ctypes.c_void_p, ctypes.c_int, ctypes.c_int64
    function.argtypes = [
        pointer,
        small,
        small,
        pointer,
        pointer,
        large,
        pointer,
        large,
        ctypes.c_bool,
        small,
        small,
    ]
    return function


def memory_limit(
    inputs: Sequence[NDArray[np.float32]],
    writes: int = 0,
    *,
    side: NDArray[Any] | None = None,
    lengths: NDArray[np.int64] | None = None,
    spans: tuple[NDArray[np.int64], NDArray[np.int64]] | None = None,
    size: int | None = None,
    flags: int = 0,
    reuse: bool = False,
) -> list[Call]:
    """Return ways to read `inputs` and `side`, and to fill `writes` arrays of the same size.

    Args:
        lengths: For padded inputs, how much of each row to read.
        spans: Where the only stretches to read begin and end.
        size: That of the arrays to fill, if there are no inputs.
        flags: Also fill so many bools, in place of reading `side`.
        reuse: Write into the same memory every time, not into fresh arrays as a kernel must.
    """
    if (len(inputs), writes) not in _SHAPES:
        raise ValueError(f"stream.cpp has no loop for {len(inputs)} reads and {writes} writes")
    size = size or inputs[0].size
    if spans is not None:
        begins, ends = spans
    elif lengths is None:
        edges = np.linspace(0, size, 257).astype(np.int64) // 16 * 16
        begins, ends = edges[:-1], edges[1:]
    else:
        begins = np.arange(len(lengths)) * inputs[0].shape[1]
        ends = begins + lengths
    kept = [np.ones(size, np.float32) for _ in range(writes * reuse)]

    def run(ahead: int) -> object:
        outputs = kept or [np.empty(size, np.float32) for _ in range(writes)]
        arrays = np.array([array.ctypes.data for array in (*inputs, *outputs)])
        other = np.empty(flags, bool) if flags else side
        beside = (None, 0) if other is None else (other.ctypes.data, other.nbytes // 4)
        segments = begins.ctypes.data, ends.ctypes.data, len(begins)
        threads = rk.get_num_threads()
        return _stream()(
            arrays.ctypes.data, len(inputs), writes, *segments, *beside, flags > 0, ahead, threads
        )

    return [functools.partial(run, ahead) for ahead in (0, 256, 1024)]
