import pickle
from itertools import groupby

import numpy as np
import pytest

import rlhf_kernels as rk
from tests.support.batches import FLOATS, MASK_TYPES, SEEDS, Batch
from tests.support.calls import as_bytes
from tests.support.fences import fenced
from tests.support.reference import turns as reference

pytestmark = pytest.mark.usefixtures("simd")

MASK, X = [[1, 1, 0, 0, 1, 0], [0, 0]], [[1, 2, 4, 8, 16, 32], [5, 5]]


def test_known_answers():
    turns = rk.Turns(MASK)
    assert (turns.lengths.tolist(), turns.lengths.values.dtype) == ([[2, 1], []], np.int64)
    assert turns.sum(X).tolist() == [[3, 16], []]
    assert turns.sum(X, trailing=True).tolist() == [[15, 48], []]
    assert turns.first(X).tolist() == [[1, 16], []]
    assert turns.last(X).tolist() == [[2, 16], []]
    assert turns.to_tokens([[7, 9], []]).tolist() == [[7, 7, 0, 0, 9, 0], [0, 0]]
    assert turns.to_tokens([[7, 9], []], at="last").tolist() == [[0, 7, 0, 0, 9, 0], [0, 0]]
    assert repr(turns) == "Turns(2 rows, 2 turns)"


@pytest.mark.parametrize("seed", [seed for seed in SEEDS if Batch(seed).mask is not None])
def test_matches_plain_loops(seed):
    batch = Batch(seed)
    turns, keeps = rk.Turns(batch.mask), batch.keep
    lengths = [list(map(len, reference.positions(keep))) for keep in keeps]
    assert turns.lengths.tolist() == lengths

    def check(found, loop, x, *options):
        assert isinstance(found, rk.Ragged)
        for own, keep, row in zip(found, keeps, x, strict=True):
            batch.check(own, loop(keep, np.array(row, float).tolist(), *options))

    x, _ = batch.tokens()  # with NaN under the mask
    check(turns.sum(x), reference.sums, x)
    check(turns.first(x), reference.ends, x, 0)
    check(turns.last(x), reference.ends, x, -1)
    finite = batch.lay_out([batch.rng.normal(size=n).astype(batch.dtype) for n in batch.widths])
    check(turns.sum(finite, trailing=True), reference.sums, finite, True)

    values = batch.rng.normal(size=len(turns.lengths.values)).astype(batch.dtype)
    per_turn = turns.lengths.with_values(values)
    for given in (per_turn, list(per_turn), per_turn.to_padded(np.nan)[0]):
        for at in ("all", "last"):
            tokens = turns.to_tokens(given, at=at)
            assert isinstance(tokens, np.ndarray if batch.padded else rk.Ragged)
            for own, keep, row in zip(tokens, keeps, per_turn, strict=True):
                batch.check(own, reference.to_tokens(keep, row.tolist(), at))


@pytest.mark.parametrize("dtype", MASK_TYPES)
def test_turns_that_end_with_a_word_or_with_their_row(dtype):
    for width in (1, 63, 64, 65, 128, 65536, 65537):
        at = np.arange(width)
        keep = np.array([at >= 0, at < 64, at >= 64, at != 63, at == width - 1])
        expected = [
            [len(list(run)) for valid, run in groupby(row) if valid] for row in keep.tolist()
        ]
        mask = fenced(keep.astype(dtype), True)
        for layout in (mask, rk.Ragged.from_lengths(mask.ravel(), [width] * 5)):
            assert rk.Turns(layout).lengths.tolist() == expected


@pytest.mark.parametrize("dtype", FLOATS)
def test_nothing_is_read_past_the_last_turn(dtype):
    x = fenced(np.ones((2, 21), dtype), True)
    turns = rk.Turns(np.tile(np.arange(21) % 4 != 1, (2, 1)))
    assert turns.sum(x).tolist() == turns.lengths.tolist()


def test_same_bits_for_any_thread_count():
    rng = np.random.default_rng(0)
    lengths = rng.permutation([0, 70000, *rng.integers(0, 3000, 60)])
    x = rk.Ragged.from_lengths(rng.normal(size=lengths.sum()).astype(np.float32), lengths)
    for mask in (x > -5, x > -2.5, x > 0):
        results = []
        for threads in (1, 2, 7):
            rk.set_num_threads(threads)
            turns = rk.Turns(mask)
            sums = turns.sum(x, trailing=True)
            results.append(as_bytes((turns.lengths, sums, turns.to_tokens(sums))))
        assert results == [results[0]] * 3
        # A result is likely to get this memory next, and must not show it between turns.
        np.full(lengths.sum(), np.nan, np.float32)
        assert np.array_equal(turns.to_tokens(turns.lengths > 0).values, mask.values)


def test_later_changes_to_the_mask_or_the_lengths_change_nothing():
    mask = np.array([[1, 1, 0, 1]])
    turns = rk.Turns(mask)
    mask[:] = 0
    turns.lengths.values[:] = 10**9
    assert turns.to_tokens(turns.sum(np.ones((1, 4)))).tolist() == [[2, 2, 0, 1]]


@pytest.mark.parametrize("mask", [[], [[]], np.zeros((0, 3)), np.zeros((2, 0)), np.zeros((2, 3))])
def test_batches_without_turns(mask):
    turns = rk.Turns(mask)
    assert turns.sum(mask).tolist() == [[]] * len(mask)
    assert turns.to_tokens(turns.lengths).tolist() == np.array(mask).tolist()


@pytest.mark.parametrize("mask", [MASK, np.array([[0, 1, 1], [1, 0, 1]])])
def test_it_pickles(mask):
    turns = pickle.loads(pickle.dumps(rk.Turns(mask)))
    found = turns.to_tokens(turns.lengths > 0)
    assert (found.tolist(), isinstance(found, np.ndarray)) == ([*map(list, mask)], mask is not MASK)


NAN = float("nan")
SPOILED = [[1, 2, NAN, 8, NAN, 32], [NAN, 5]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda _: rk.Turns(None), TypeError, "mask must hold real numbers, got NoneType"),
        (lambda _: rk.Turns([1, 0]), ValueError, "mask must be per token"),
        (lambda _: rk.Turns([[1], [0, 2]]), ValueError, "0 or 1, got 2.0 at response 1, token 1"),
        (lambda t: t.sum(X[:1]), ValueError, "mask has 2 responses, but x has 1"),
        (lambda t: t.last([X[0], [5]]), ValueError, "response 1 has 1 tokens in x, but 2 in mask"),
        (lambda t: t.sum(np.ones((2, 6))), TypeError, "x is padded .* and mask is a list of rows"),
        (lambda _: rk.Turns(np.ones((2, 3))).sum(np.ones((2, 4))), ValueError, r"mask has .*3\]"),
        (lambda t: t.first([1, 2]), ValueError, "x must be per token"),
        (lambda t: t.sum(SPOILED), ValueError, "x must be finite, got nan at response 0, token 4"),
        (lambda t: t.sum(SPOILED, trailing=True), ValueError, "response 0, token 2"),
        (lambda t: t.to_tokens([[1, 2]]), ValueError, "per_turn has 1 responses, but mask has 2"),
        (lambda t: t.to_tokens([[1, 2], [3]]), ValueError, "response 1 has 0 turns in mask, but 1"),
        (lambda t: t.to_tokens(np.ones((2, 1))), ValueError, "response 0 has 2 turns in mask"),
        (lambda t: t.to_tokens(np.ones((2, 6))), ValueError, "6 columns, but .* more than 2 turns"),
        (lambda t: t.to_tokens([[1, NAN], []]), ValueError, "got nan at response 0, turn 1"),
        (lambda t: t.to_tokens([1, 2]), ValueError, "per_turn must be"),
        (lambda t: t.to_tokens(t.lengths, at="first"), ValueError, "at must be one of"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(rk.Turns(MASK))
