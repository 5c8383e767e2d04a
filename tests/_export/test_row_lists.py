"""Lists of arrays, and other sequences of rows."""

import collections
import tracemalloc

import ml_dtypes
import numpy as np
import pyarrow as pa
import pytest

import rlhf_kernels as rk
from tests.support.calls import CALLS, as_bytes

ROWS = [[1.0, 2.0], [], [4.0]]
LENGTHS = [700, 0, 3, 20000, 64]


@pytest.mark.parametrize(("function", "names"), CALLS.values(), ids=CALLS)
@pytest.mark.usefixtures("simd")
def test_rows_of_mixed_types_give_what_their_packed_copy_gives(function, names):
    rng = np.random.default_rng(0)
    types = [np.float16, np.float64, np.int8, np.float32, ml_dtypes.bfloat16]
    rows = {
        name: [rng.normal(-1, 0.3, n).astype(t) for n, t in zip(LENGTHS, types, strict=True)]
        for name in names
    }
    rows["mask"] = [(rng.random(n) < 0.7).astype(t) for n, t in zip(LENGTHS, types, strict=True)]
    packed = {name: rk.Ragged.from_lists(x) for name, x in rows.items()}
    assert packed[names[0]].values.dtype == np.float32
    assert as_bytes(function(**rows)) == as_bytes(function(**packed))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, ml_dtypes.bfloat16])
def test_rows_are_not_copied(dtype):
    rows = [np.ones(10**5, dtype) for _ in range(10)]
    tracemalloc.start()
    sums = rk.sequence_sum([*rows, [2.0]])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sums.tolist() == [10**5] * 10 + [2]
    assert peak < 10**4


def test_short_rows_that_lie_apart():
    rows = [np.full(row % 5, row, np.float32) for row in range(3000)]
    expected = [row % 5 * row for row in range(3000)]
    assert rk.sequence_sum(rows).tolist() == expected
    assert rk.sequence_kl(rk.Ragged.from_lists(rows), [0 * x for x in rows]).tolist() == expected


def test_arrays_and_lists_in_one_batch():
    rows = [[0.1], np.array([2, 3], np.float32), (), [4, 5], np.array([2**40 + 1])]
    assert rk.token_kl(rows, [[0] * len(row) for row in rows]).tolist() == [*map(list, rows)]
    with pytest.raises(ValueError, match="got nan at response 1, token 1"):
        rk.sequence_sum([[0.0], np.array([0, np.nan], np.float16), [1.0]])


def test_adaptive_kl_adds_float32_rows_from_left_to_right():
    row = np.array([1e16, *[1.0] * 40, -1e16], np.float32)  # any other order keeps some of the ones
    assert rk.adaptive_kl_penalized_reward([0], [row], [0 * row], 0.1, 1)["per_response_kl"] == [0]


class Column:
    """The least that makes a sequence."""

    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, row):
        return self.rows[row]


@pytest.mark.parametrize("sequence", [collections.deque, collections.UserList, Column])
class TestOtherSequences:
    def test_like_a_list(self, sequence):
        for rows in (ROWS, [np.array(row, np.float32) for row in ROWS]):
            found = rk.token_rewards(sequence([1, 2, 3]), sequence(rows), ROWS, beta=1.0)
            assert as_bytes(found) == as_bytes(rk.token_rewards([1, 2, 3], rows, ROWS, beta=1.0))
        assert rk.Ragged.from_lists(sequence(ROWS)).tolist() == ROWS

    @pytest.mark.parametrize("rows", [[[1.0, 2.0], [3.0, 4.0]], [[5.0], [6.0]], ROWS])
    def test_the_lengths_of_its_rows_decide_nothing(self, sequence, rows):
        assert rk.token_kl(sequence(rows), sequence(rows)).lengths.tolist() == list(map(len, rows))
        assert isinstance(rk.whiten(sequence(rows)), rk.Ragged)
        with pytest.raises(TypeError, match="all padded or all ragged"):
            rk.token_kl(sequence(rows), np.ones((len(rows), len(rows[0]))))
        with pytest.raises(ValueError, match=r"must be per response .* got a list of rows"):
            rk.to_tokens(sequence(rows), rows)

    def test_errors_name_the_row(self, sequence):
        with pytest.raises(TypeError, match="x: response 1 must be a list or a 1-D array"):
            rk.sequence_sum(sequence([[1.0], None]))
        with pytest.raises(ValueError, match="response 1 has 0 tokens in log_probs, but 1 in ref"):
            rk.sequence_kl(sequence(ROWS), sequence([[1, 2], [3], [4]]))

    def test_beside_other_containers(self, sequence):
        assert rk.to_tokens(memoryview(np.ones(3)), sequence(ROWS)).tolist() == [[1, 1], [], [1]]
        column = pa.array([[1.0, 1.0], [0.0, 0.0]])
        assert rk.token_kl(sequence([[1, 2], [3, 4]]), column).tolist() == [[0, 1], [3, 4]]
