import re

import ml_dtypes
import numpy as np
import pytest

import rlhf_kernels as rk
from tests.support.batches import FLOATS, SEEDS, Batch

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.uint64]


def until_stop(ids, stop):
    return [not set(ids[:at]) & set(stop) for at in range(len(ids))]


def in_spans(ids, start, end, inside):
    """By a regular expression, on a letter for each id."""
    text, start, end = ("".join(chr(97 + int(x)) for x in each) for each in (ids, start, end))
    text = start + text if inside else text
    marked = [False] * len(text)
    for found in re.finditer(f"{start}(.*?{end}|.*)", text):
        marked[slice(*found.span(1))] = [True] * len(found[1])
    return marked[len(text) - len(ids) :]


def ids_of(batch, dtype, kinds):
    """The argument, and its valid ids. Under the mask are markers, or NaN."""
    rows = [batch.rng.integers(kinds, size=len(keep)).astype(dtype) for keep in batch.keep]
    valid = [row[keep].tolist() for row, keep in zip(rows, batch.keep, strict=True)]
    for row, keep in zip(rows, batch.keep, strict=True):
        if dtype in FLOATS:
            row[~keep & (row > 1)] = np.nan
    return batch.lay_out(rows), valid


def check(batch, found, expected):
    assert isinstance(found, np.ndarray if batch.padded else rk.Ragged)
    for row, keep, wanted in zip(found, batch.keep, expected, strict=True):
        assert row.dtype == bool
        assert row[keep].tolist() == wanted
        assert row.view(np.uint8).sum() == sum(wanted)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_layout_type_and_mask(simd, seed):
    batch = Batch(seed)
    for dtype in (np.int64, batch.dtype, batch.pick(INTEGERS)):
        tokens, valid = ids_of(batch, dtype, 120)
        stop = batch.rng.choice(120, batch.pick([1, 3]))
        found = rk.completion_mask(tokens, stop, mask=batch.mask)
        check(batch, found, [until_stop(row, stop) for row in valid])

        tokens, valid = ids_of(batch, dtype, kinds := batch.pick([2, 3, 9]))
        start, end = (batch.rng.integers(kinds, size=batch.pick([1, 2, 4])) for _ in range(2))
        for inside in (False, True):
            found = rk.span_mask(tokens, start, end, mask=batch.mask, inside=inside)
            check(batch, found, [in_spans(row, start, end, inside) for row in valid])


@pytest.mark.parametrize("width", [3, 63, 64, 65, 127, 130, 515])
def test_a_marker_at_every_position(simd, width):
    tokens = np.eye(width, dtype=np.int64) + 2 * np.eye(width, k=1, dtype=np.int64)
    assert np.array_equal(rk.completion_mask(tokens, 1), np.tri(width))
    assert np.array_equal(rk.span_mask(tokens, [1, 2], 3), 1 - np.tri(width, k=1))
    assert np.array_equal(rk.span_mask(tokens, 3, [1, 2], inside=True), np.tri(width, k=1))


@pytest.mark.parametrize("threads", [1, 3])
def test_a_large_batch(threads):
    rk.set_num_threads(threads)
    tokens = np.random.default_rng(0).integers(900, size=(70, 2000))
    stops = tokens < 2
    assert np.array_equal(rk.completion_mask(tokens, {0, 1}), stops.cumsum(1) == stops)


@pytest.mark.parametrize(
    ("ids", "start", "end", "expected"),
    [
        ([1, 7, 1, 2, 2, 1, 7], 1, 2, "0111001"),
        ([1, 7, 1, 7, 1, 1, 7], 1, 1, "0110010"),
        ([1, 1, 1, 2, 7], [1, 1, 2], 9, "00001"),
        ([1, 2, 3, 7], [1, 2], [2, 3], "0011"),
        ([7, 1, 2], [1, 2], 9, "000"),
        ([], 1, 2, ""),
    ],
)
def test_worked_spans(ids, start, end, expected):
    assert rk.span_mask([ids], start, end).tolist() == [[x == "1" for x in expected]]


def test_a_marker_does_not_span_rows():
    assert not rk.span_mask(rk.Ragged([7, 1, 2, 7], [0, 2, 4]), [1, 2], 9).values.any()


def test_left_padding_with_the_stop_token():
    found = rk.completion_mask([[0, 0, 7, 0, 0]], 0, mask=[[0, 0, 1, 1, 1]])
    assert found.tolist() == [[False, False, True, True, False]]


@pytest.mark.parametrize(
    ("stored", "other"),
    [(np.uint16(20573), 151645), (np.uint64(2**64 - 1), -1), (np.int64(2**32 + 5), 5)],
)
def test_an_id_never_wraps(stored, other):
    assert rk.completion_mask(np.full((1, 70), stored), other).all()


def test_lists_of_python_integers():
    found = rk.completion_mask([[5, 2.0, True, 2**52, -100, 5]], -100)
    assert found.tolist() == [[True] * 5 + [False]]
    assert rk.sequence_sum([[1, 2**70, -(2**70), 2**63]]).tolist() == [2.0**63]


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        ([[1], [0, 1, -0.5]], "whole numbers, got -0.5 at response 1, token 2$"),
        ([[1, None]], "whole numbers, got nan at response 0, token 1$"),
        (np.float16([[1, np.inf]]), "whole numbers, got inf at response 0, token 1$"),
        (np.array([[1, 50256]], ml_dtypes.bfloat16), "50176.0 at response 0, token 1, .*rounded"),
        ([1, 2], "tokens must be per token"),
    ],
)
def test_bad_tokens(tokens, message):
    with pytest.raises(ValueError, match=message):
        rk.completion_mask(tokens, 0)
    with pytest.raises(ValueError, match=message):
        rk.span_mask(tokens, 0, 1)


def test_inside_is_not_per_row():
    with pytest.raises(TypeError, match="inside must be one bool for all rows"):
        rk.span_mask([[7], [7]], 5, 6, inside=[False, False])


def test_a_bad_mask():
    with pytest.raises(ValueError, match=r"mask must be 0 or 1, got 2\.0 at response 0, token 2"):
        rk.completion_mask([[0, 1, 1]], 0, mask=[[1, 1, 2]])


@pytest.mark.parametrize(
    ("start", "error", "message"),
    [
        (None, TypeError, "start must be an integer, got NoneType"),
        ([1, None], TypeError, r"start\[1\] must be an integer, got NoneType"),
        ([[1, 2]], TypeError, r"start\[0\] must be an integer, got list"),
        ("<think>", TypeError, "an id or a sequence of ids, got str"),
        ({1, 2}, TypeError, "an id or a sequence of ids, got set"),
        (1.0, TypeError, "got float"),
        ([], ValueError, "start must hold at least one id"),
        (2**53, ValueError, "start must be from"),
    ],
)
def test_bad_markers(start, error, message):
    with pytest.raises(error, match=message):
        rk.span_mask([[1]], start, 2)
