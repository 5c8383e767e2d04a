"""Layouts, copies, and inputs that are awkward or wrong."""

import tracemalloc
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import rlhf_kernels as rk
from tests.support.batches import FLOATS

GRID = np.arange(24.0).reshape(4, 6)


def peak_bytes(call):
    """NumPy reports its buffers to tracemalloc, and every copy that we make is a NumPy array."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", [*FLOATS, np.int32])
def test_in_place_layouts_are_not_copied(dtype):
    padded, mask = np.ones((8, 100_000), dtype), np.ones((8, 100_000), np.int64)
    packed = rk.Ragged.from_lengths(padded.ravel(), [100_000] * 8)
    for data, keep in [(padded, mask), (padded[::-1, -90_000:], mask[:, :90_000]), (packed, None)]:
        assert peak_bytes(lambda: rk.sequence_kl(data, data, mask=keep)) < 20_000  # noqa: B023
    assert peak_bytes(lambda: rk.sequence_sum(padded[:, ::2])) > 800_000


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "array",
    [
        GRID[::-1],
        GRID[:, ::-1],
        GRID[::2, ::2],
        GRID.T,
        np.broadcast_to(GRID[0], (4, 6)),
        np.broadcast_to(GRID[:, :1], (4, 6)),
        unaligned(GRID),
        GRID.astype(">f8"),
        GRID.astype(">f4"),
        GRID.astype(">i2"),
        GRID.astype(np.longdouble),
        GRID.astype(np.uint64),
        GRID.astype(object),
        GRID > 5,
        np.rec.fromarrays([GRID.astype(np.int8), GRID])["f1"],
        memoryview(GRID),
    ],
)
def test_awkward_arrays(array):
    assert rk.sequence_sum(array).tolist() == np.asarray(array).astype(float).sum(1).tolist()


@pytest.mark.parametrize(
    ("first", "dtype"),
    [
        ([[1]], np.float64),
        ([np.ones(1)], np.float64),
        ([np.ones(1, np.float32), []], np.float32),
        (np.ones((1, 2), np.float16), np.float32),
        (np.ones((1, 2), np.int64), np.float32),
    ],
)
def test_result_type_follows_the_first_per_token_argument(first, dtype):
    assert rk.shape_rewards(np.ones(len(first)), first, first, beta=0.1).rewards.dtype == dtype


def test_rows_take_any_real_number_and_mix_with_packed():
    rows = ([1, True, np.float32(0.5), Fraction(1, 4), Decimal("0.25"), np.array(1)], np.arange(2))
    assert rk.sequence_kl(rows, rk.Ragged(np.zeros(8), [0, 6, 8])).tolist() == [4, 1]
    assert rk.sequence_sum([[1, None]], mask=[[1, 0]]).tolist() == [1]


def test_arrays_of_objects_keep_their_rank():
    column = np.array([[1.0], [None], [3.0]], object)
    assert rk.group_advantages(column, 3, scale="none").tolist() == [-1, 0, 1]
    assert rk.sequence_sum(column, mask=np.array([[1], [0], [1]])).tolist() == [1, 0, 3]


def test_an_array_of_objects_without_rows_is_an_empty_list():
    assert rk.token_kl(np.empty((0, 3), object), []).tolist() == []


def test_a_data_frames_column_of_rows():
    class Series:
        def __array__(self, dtype=None, copy=None):
            return np.array([[1.0, 2.0], [4.0]], object)

    assert rk.sequence_sum(Series()).tolist() == [3, 4]


def test_rank_decides_between_per_response_and_per_token():
    square = np.zeros((2, 2))
    for rewards in (np.array([1.0, 2.0]), np.array([[1.0], [2.0]])):
        assert rk.token_rewards(rewards, square, square, beta=0).rewards.tolist() == [
            [0, 1],
            [0, 2],
        ]
    assert rk.token_rewards(square + 3, square, square, beta=0).rewards.tolist() == [[3, 3], [3, 3]]


@pytest.mark.parametrize(
    ("first", "second", "error", "message"),
    [
        (GRID, GRID.tolist(), TypeError, "log_probs is padded .* is a list of rows: convert"),
        (GRID, GRID[:, :5], ValueError, r"ref_log_probs has shape \[4, 5\], but log_probs .*6\]"),
        ([[1], [2]], [[1]], ValueError, "ref_log_probs has 1 responses, but log_probs has 2"),
        ([[1], [2, 3], []], [[1], [2], [3]], ValueError, "response 1 has 2 tokens in log_probs"),
        ([1.0], [1.0], ValueError, r"log_probs must be per token .* got shape \[1\]"),
        (GRID[None], GRID, ValueError, r"must be per token .* got shape \[1, 4, 6\]"),
        ([[1], 2], [[1], [2]], TypeError, "response 1 must be a list or a 1-D array, got int"),
        ([[1, "2"]], [[1, 2]], TypeError, "response 0, token 1 must be a number, got str"),
        ([[np.str_("2")]], [[1]], TypeError, "response 0, token 0 must be a number"),
        ([[[1]]], [[1]], TypeError, "response 0, token 0 must be a number, got list"),
        ([[1j]], [[1]], TypeError, "must be a number, got complex"),
        ([[10**400]], [[1]], ValueError, "response 0, token 0 is too large"),
        ([GRID], [[1] * 4], ValueError, "response 0 must be 1-D"),
        (GRID, None, TypeError, "ref_log_probs must hold real numbers, got NoneType"),
        (GRID + 0j, GRID, TypeError, "log_probs must hold real numbers, got complex128"),
        (GRID.astype(str), GRID, TypeError, "must hold real numbers"),
        (GRID.astype("m8[s]"), GRID, TypeError, "must hold real numbers"),
        (np.ma.masked_less(GRID, 3), GRID, TypeError, "masked array"),
    ],
)
def test_bad_layouts(first, second, error, message):
    with pytest.raises(error, match=message):
        rk.sequence_kl(first, second)


class Meddler:
    def __init__(self, action):
        self.action = action

    def __float__(self):
        self.action()
        return 1.0


@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.parametrize("change", [list.clear, lambda row: row.extend([0.0] * 10_000)])
def test_a_row_that_an_element_resizes(victim, change):
    rows = [[0.5] * 100, [0.5] * 100]
    rows[0][3] = Meddler(lambda: change(rows[victim]))
    with pytest.raises(ValueError, match="x changed size while it was being read"):
        rk.sequence_sum(rows)


def test_a_batch_that_an_element_empties():
    rows = [[Meddler(lambda: rows.clear()), 2.0], [3.0]]
    assert rk.sequence_sum(rows).tolist() == [3, 3]


def test_a_failed_allocation_is_a_memory_error():
    huge = np.broadcast_to(np.zeros(2**20, np.float32), (2**30, 2**20))
    with pytest.raises(MemoryError):
        rk.token_kl(huge, huge)
