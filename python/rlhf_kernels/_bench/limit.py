"""The memory limit: the time that it takes to move a kernel's bytes (cpp/kernels/stream.h)."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels import _core
from rlhf_kernels._bench.timing import Call, using_threads

LIMIT = "memory limit"  # its name among a workload's contenders
PRODUCT = "bare product"  # a head's limit: its matrix product alone
LIMITS = LIMIT, PRODUCT


def memory_limit(
    inputs: Sequence[NDArray[Any]],
    writes: int = 0,
    *,
    side: NDArray[Any] | None = None,
    lengths: NDArray[np.int64] | None = None,
    spans: tuple[NDArray[np.int64], NDArray[np.int64]] | None = None,
    size: int | None = None,
    flags: int = 0,
) -> list[Call]:
    """Return ways to read `inputs` and `side`, and to fill `writes` arrays of the same size.

    They write into the same memory every time, so they pay for no page faults.

    Args:
        lengths: For padded inputs, how much of each row to read. The padding is only written.
        spans: Where the only stretches to read begin and end.
        size: That of the arrays to fill, in 4-byte words, if there are no inputs.
        flags: Also fill so many bools, in place of reading `side`.
    """
    reads = list(map(_words, inputs))
    size = size or reads[0].size
    if spans is not None:
        begins, ends = spans
    elif lengths is None:
        edges = np.linspace(0, size, 257).astype(np.int64) // 16 * 16
        begins, ends = edges[:-1], edges[1:]
    else:
        begins = np.arange(len(lengths)) * inputs[0].shape[1]
        ends, row_ends = begins + lengths, begins + inputs[0].shape[1]
    outputs, nothing = [_aligned(size) for _ in range(writes)], np.empty(0, np.uint32)
    beside = _aligned(flags // 4) if flags else nothing if side is None else _words(side)

    def run(prefetch_words: int) -> object:
        if lengths is not None:
            for output in outputs:
                _core.stream([], [output], ends, row_ends, nothing, False, prefetch_words)
        return _core.stream(reads, outputs, begins, ends, beside, flags > 0, prefetch_words)

    def run_alone() -> object:
        # Beside other processes, threads that wait for each other are slower than one.
        with using_threads(1):
            return run(256)

    return [*(functools.partial(run, words) for words in (0, 256, 1024)), run_alone]


def _aligned(size: int) -> NDArray[np.uint32]:
    """Mapped memory that starts on a cache line, as a large result does."""
    words = np.ones(size + 16, np.uint32)
    return words[-words.ctypes.data % 64 // 4 :][:size]


def _words(array: NDArray[Any]) -> NDArray[np.uint32]:
    return np.frombuffer(array, np.uint32, array.nbytes // 4)
