"""The loop that the benchmarks take as the memory limit."""

import numpy as np
import pytest

import rlhf_kernels as rk
from rlhf_kernels import _core
from rlhf_kernels._bench import data
from rlhf_kernels._bench.limit import memory_limit


def checksum(result):
    return np.bitwise_xor.reduce(result)


def words(*arrays):
    return np.concatenate([np.ravel(array).view(np.uint32) for array in arrays])


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("reads", "writes"), [(1, 0), (2, 0), (2, 1), (3, 1), (3, 2)])
def test_the_memory_limit_reads_every_byte(simd, reads, writes, threads):
    rk.set_num_threads(threads)
    before = rk.get_num_threads()  # always 1 without OpenMP
    arrays = data.log_probs(2**14, reads)
    side = np.random.default_rng(0).integers(0, 256, 2**14, np.uint8)
    for way in memory_limit(arrays, writes, side=side):
        assert checksum(way()) == checksum(words(*arrays, side))
    assert rk.get_num_threads() == before


def test_the_memory_limit_skips_padding(simd):
    padded, lengths = data.log_probs(3 * 64, 1)[0].reshape(3, 64), np.array([16, 0, 64])
    for way in memory_limit([padded], lengths=lengths):
        assert checksum(way()) == checksum(words(padded[0, :16], padded[2]))


def test_the_memory_limit_fills_its_outputs(simd):
    output, side = np.zeros(96, np.uint32), np.zeros(32, np.uint32)
    _core.stream([], [output], np.array([0, 48]), np.array([32, 80]), side, True, 0)
    assert np.flatnonzero(output).tolist() == [*range(32), *range(48, 80)]
    assert side.all()


@pytest.mark.parametrize(
    ("count", "begin", "end", "message"),
    [(1, 0, 80, "outside array 0"), (1, -16, 16, "outside array 0"), (4, 0, 16, "no loop has 4")],
)
def test_the_memory_limit_stays_inside_its_arrays(count, begin, end, message):
    (way, *_) = memory_limit(data.log_probs(64, count), spans=(np.array([begin]), np.array([end])))
    with pytest.raises(ValueError, match=message):
        way()
