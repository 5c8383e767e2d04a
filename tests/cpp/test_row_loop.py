"""What the shared loop promises for every kernel."""

import numpy as np
import pytest

import rlhf_kernels as rk
from tests.support.batches import FLOATS, MASK_TYPES
from tests.support.calls import CALLS, as_bytes
from tests.support.fences import fenced

pytestmark = pytest.mark.usefixtures("simd")
every_call = pytest.mark.parametrize(("function", "names"), CALLS.values(), ids=CALLS)


def random_arguments(names, shape, dtype=np.float32):
    rng = np.random.default_rng(0)
    return {name: rng.normal(-1, 0.3, shape).astype(dtype) for name in names}


def pack(arguments):
    return {
        name: rk.Ragged.from_lengths(x.ravel(), [x.shape[1]] * len(x))
        for name, x in arguments.items()
    }


@every_call
@pytest.mark.parametrize("dtype", FLOATS)
def test_non_finite_values_raise_with_their_place_unless_masked(function, names, dtype):
    for width, token in [(6, 5), (40, 5), (1100, 1099)]:
        arguments = random_arguments(names, (4, width), dtype)
        mask = np.ones((4, width), bool)
        mask[2, token] = False
        clean = as_bytes(function(**arguments, mask=mask))
        for name in names:
            for bad in (np.nan, np.inf, -np.inf):
                spoiled = arguments | {name: arguments[name].copy()}
                spoiled[name][2, token] = bad
                assert as_bytes(function(**spoiled, mask=mask)) == clean
                message = f"^{name} must be finite, got {bad} at response 2, token {token}$"
                with pytest.raises(ValueError, match=message):
                    function(**spoiled)
                with pytest.raises(ValueError, match=message):
                    function(**pack(spoiled))


@every_call
def test_lists_are_checked_too(function, names):
    arguments = {name: x.tolist() for name, x in random_arguments(names, (3, 6)).items()}
    arguments[names[-1]][2][5] = np.nan
    with pytest.raises(ValueError, match=f"^{names[-1]} must be finite, .* response 2, token 5"):
        function(**arguments)
    with pytest.raises(ValueError, match=r"mask must be 0 or 1, got 2\.0 at response 0, token 0"):
        function(**arguments, mask=[[2] * 6, [0] * 6, [0] * 6])


@every_call
@pytest.mark.parametrize("masked", [False, True])
def test_same_bits_for_any_thread_count(function, names, masked):
    rng = np.random.default_rng(1)
    lengths = rng.permutation(
        [0, 0, 16384, 16385, 70000, *rng.integers(0, 3000, 30), *rng.integers(0, 30, 300)]
    )
    arguments = random_arguments(names, lengths.sum())
    if masked:
        arguments["mask"] = np.sin(np.arange(lengths.sum()) / 300) < 0.8
    before = [x.tobytes() for x in arguments.values()]
    packed = {name: rk.Ragged.from_lengths(x, lengths) for name, x in arguments.items()}
    results = []
    for threads in (1, 2, 3, 7):
        rk.set_num_threads(threads)
        results.append(as_bytes(function(**packed)))
    assert results == [results[0]] * 4
    assert [x.tobytes() for x in arguments.values()] == before


@every_call
@pytest.mark.parametrize("shape", [(3, 0), (1, 0)])
def test_batches_without_tokens(function, names, shape):
    padded = function(**random_arguments(names, shape, np.float64), mask=np.ones(shape))
    assert as_bytes(padded) == as_bytes(function(**{name: [[]] * shape[0] for name in names}))


@pytest.mark.parametrize("dtype", MASK_TYPES[1:])
@pytest.mark.parametrize("token", [0, 130, 599])
def test_a_mask_entry_other_than_0_or_1_raises(dtype, token):
    for fill in (0, 1):
        mask = np.full((2, 600), fill, dtype)
        mask[1, token] = 3
        with pytest.raises(ValueError, match=f"0 or 1, got 3.0 at response 1, token {token}$"):
            rk.sequence_lengths(mask, mask=mask)


def test_float_masks_are_compared_as_numbers():
    assert rk.sequence_sum([[1, 2]], mask=[[-0.0, 1.0]]).tolist() == [2]
    for entry in (np.nan, 1 + 1e-12):
        with pytest.raises(ValueError, match="mask must be 0 or 1"):
            rk.sequence_sum(np.ones((1, 2), np.float32), mask=np.array([[1, entry]]))


@every_call
@pytest.mark.parametrize("at_end", [False, True])
def test_nothing_is_read_past_a_buffer(function, names, at_end):
    for dtype in FLOATS:
        for width in (3, 13, 515):
            arguments = random_arguments(names, (2, width), dtype)
            for mask in ({}, {"mask": np.ones((2, width), bool)}):
                plain = arguments | mask
                guarded = {name: fenced(x, at_end) for name, x in plain.items()}
                assert as_bytes(function(**guarded)) == as_bytes(function(**plain))
                assert as_bytes(function(**pack(guarded))) == as_bytes(function(**pack(plain)))


@pytest.mark.parametrize("dtype", FLOATS)
def test_nothing_is_read_past_the_logits(dtype):
    logits = random_arguments("x", (2, 515), dtype)["x"]
    guarded = fenced(logits, True)
    assert as_bytes(rk.log_probs_and_entropy(guarded, [0, 514])) == as_bytes(
        rk.log_probs_and_entropy(logits, [0, 514])
    )
    assert not rk.exact_kl(guarded, guarded).any()


@pytest.mark.parametrize("dtype", FLOATS)
def test_short_rows_with_a_few_long_ones(dtype):
    rng = np.random.default_rng(2)
    lengths = np.array([0, *rng.permutation([40000, 512, 513, *rng.integers(0, 34, 9000)]), 0, 0])
    x = rk.Ragged.from_lengths(rng.normal(size=lengths.sum()).astype(dtype), lengths)
    results = []
    for threads in (1, 2, 3, 7):
        rk.set_num_threads(threads)
        results.append(rk.sequence_sum(x))
    assert len(set(map(as_bytes, results))) == 1
    np.testing.assert_allclose(results[0], [row.astype(float).sum() for row in x], 1e-6, 1e-12)


def test_a_short_row_is_not_rounded_by_a_wild_neighbour():
    d = rk.Ragged(np.array([-100, 1e-4, -100], np.float32), [0, 1, 2, 3])
    kl = rk.sequence_kl(d, rk.Ragged(0 * d.values, d.offsets), estimator="k3")
    assert kl[1] == pytest.approx(5e-9, 1e-4, 0)
