import copy
import pickle

import numpy as np
import pyarrow as pa
import pytest

import rlhf_kernels as rk

ROWS = [[1.0, 2.0], [], [3.0]]


def test_accessors():
    values = np.array([1.0, 2.0, 3.0])
    rows = rk.Ragged(values, [0, 2, 2, 3])
    assert rows.values is values
    assert (len(rows), rows.lengths.tolist(), rows.tolist()) == (3, [2, 0, 1], ROWS)
    assert [row.tolist() for row in rows] == ROWS
    assert rows[-1].tolist() == [3.0]
    assert repr(rows) == "Ragged(3 rows, 3 tokens, float64)"
    with pytest.raises(IndexError, match="row 3 is out of range for 3 rows"):
        rows[3]


@pytest.mark.parametrize("rows", [ROWS, [], [[]]])
def test_round_trips(rows):
    ragged = rk.Ragged.from_lists(rows)
    assert ragged.tolist() == rows
    assert rk.Ragged.from_padded(*ragged.to_padded(np.nan)).tolist() == rows
    assert rk.Ragged.from_lengths(ragged.values, ragged.lengths).tolist() == rows
    assert rk.Ragged.from_arrow(pa.array(rows, pa.list_(pa.float32()))).tolist() == rows
    assert pickle.loads(pickle.dumps(ragged)).tolist() == copy.deepcopy(ragged).tolist() == rows


def test_padding():
    padded, mask = rk.Ragged.from_lists(ROWS).to_padded(fill=-1)
    assert padded.tolist() == [[1, 2], [-1, -1], [3, -1]]
    assert mask.tolist() == [[True, True], [False, False], [True, False]]
    assert rk.Ragged.from_padded([[1, 2, 3]], [[1, 0, 1]]).tolist() == [[1, 3]]
    with pytest.raises(ValueError, match="mask must be 0 or 1"):
        rk.Ragged.from_padded([[1, 2]], [[1, 2]])


@pytest.mark.parametrize("kind", [pa.list_, pa.large_list])
def test_arrow_is_viewed_not_copied(kind):
    array = pa.array([[9.0], *ROWS], kind(pa.float32()))
    for source in (array[1:], pa.chunked_array([array[1:]])):
        ragged = rk.Ragged.from_arrow(source)
        assert ragged.tolist() == ROWS
        assert np.shares_memory(ragged.values, array.values.to_numpy())
    assert rk.Ragged.from_arrow(pa.chunked_array([array[1:2], array[2:]])).tolist() == ROWS


def test_arrow_nulls_and_wrong_types():
    with pytest.raises(ValueError, match="null at response 1"):
        rk.Ragged.from_arrow(pa.array([[1.0], None]))
    with pytest.raises(ValueError, match="response 0, token 1"):
        rk.sequence_sum(rk.Ragged.from_arrow(pa.array([[1.0, None]])))
    with pytest.raises(TypeError, match="list array, got double"):
        rk.Ragged.from_arrow(pa.array([1.0]))
    with pytest.raises(TypeError, match="list array, got dictionary"):
        rk.Ragged.from_arrow(pa.array([1.0]).dictionary_encode())
    with pytest.raises(TypeError, match="real numbers"):
        rk.Ragged.from_arrow(pa.array([["a"]]))


@pytest.mark.parametrize(
    ("offsets", "error", "message"),
    [
        ([], ValueError, "start at 0, got none"),
        ([1, 3], ValueError, "start at 0, got 1"),
        ([0, 2, 1, 3], ValueError, "not decrease, but response 1 has length -1"),
        ([0, 2], ValueError, "cover 2 tokens, but there are 3 values"),
        ([0, 2**63 - 1], ValueError, "but there are 3 values"),
        ([0.0, 3.0], TypeError, "must be integers"),
        ([[0, 3]], ValueError, "must be 1-D"),
    ],
)
def test_bad_offsets(offsets, error, message):
    with pytest.raises(error, match=message):
        rk.Ragged(np.zeros(3), offsets)


def test_later_changes_cannot_mislead_a_kernel():
    values, offsets = np.ones(3), np.array([0, 1, 3])
    rows = rk.Ragged(values, offsets)
    offsets[1] = 10**12
    with pytest.raises(ValueError, match="read-only"):
        rows.offsets[1] = 10**12
    assert rk.sequence_sum(rows).tolist() == [1, 2]
    values.resize(1, refcheck=False)
    with pytest.raises(ValueError, match=r"cover 3 tokens, but its values now have shape \[1\]"):
        rk.sequence_sum(rows)


def test_integers_are_not_rounded_or_given_a_fill_that_they_cannot_hold():
    assert rk.Ragged.from_lists([np.array([2**24 + 1])]).tolist() == [[2**24 + 1]]
    assert rk.Ragged.from_lists([np.ones(1, np.float32)]).values.dtype == np.float32
    for fill in (np.nan, 0.5):
        with pytest.raises(ValueError, match="fill must be a whole number"):
            rk.Ragged([1, 2, 3], [0, 1, 3]).to_padded(fill)
