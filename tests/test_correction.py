import math

import numpy as np
import pytest

import rlhf_kernels as rk
from tests.support.batches import SEEDS, Batch
from tests.support.reference import correction as reference

pytestmark = pytest.mark.usefixtures("simd")

LEVELS = ["token", "sequence", "geometric"]
ONE = [[0.0]]


def sampled(seed):
    batch = Batch(seed)
    log_probs, rows = batch.tokens(-1.5, 0.5)
    rollout, rollout_rows = batch.tokens(spread=batch.pick([0.02, 0.3]), near=rows)
    return batch, (log_probs, rollout), (rows, rollout_rows)


def assert_metrics(found, expected, relative, absolute=0.0):
    assert list(found) == list(expected)
    assert {type(value) for value in found.values()} == {float}
    assert found == pytest.approx(expected, relative, absolute, nan_ok=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_all_three_match_plain_loops(seed):
    batch, arguments, rows = sampled(seed)
    tolerances = (1e-10, 1e-12) if batch.wide else (1e-5, 1e-7)
    assert_metrics(rk.mismatch(*arguments, mask=batch.mask), reference.mismatch(*rows), *tolerances)
    for level in LEVELS:
        shared = {"level": level, "band": batch.pick([None, (0.7, 1.5), (0.995, 1.005)])}
        limits = {"floor": batch.pick([None, 0.9]), "cap": batch.pick([None, 1.2])}
        weights = rk.importance_weights(*arguments, mask=batch.mask, **shared, **limits)
        check = batch.check_tokens if level == "token" else batch.check
        check(weights, reference.importance_weights(*rows, **shared, **limits))

        veto = batch.pick([None, (0.5, 2.0), (0.95, math.inf)])
        kept = rk.rejection_mask(*arguments, mask=batch.mask, veto=veto, **shared)
        assert isinstance(kept, np.ndarray if batch.padded else rk.Ragged)
        expected = reference.rejection_mask(*rows, veto=veto, **shared)
        for row, valid, wanted in zip(kept, batch.keep, expected, strict=True):
            assert (row.dtype, row[~valid].any(), row[valid].tolist()) == (bool, False, wanted)


def test_known_answers():
    log_ratios, zeros = [[0.5, -0.5], [0.1, 0.1]], [[0, 0], [0, 0]]
    kept = rk.rejection_mask(log_ratios, zeros, level="geometric", band=(0.99, 1.01))
    assert kept.tolist() == [[True, True], [False, False]]
    kept = rk.rejection_mask(log_ratios, zeros, veto=(0.7, 2))
    assert kept.tolist() == [[False, False], [True, True]]
    weights = rk.importance_weights([[-9, -0.5, 0, 9]], [[0] * 4], band=(0.5, 2), floor=0.8)
    assert weights.tolist() == [[0, 0.8, 1, 0]]
    assert rk.importance_weights([[]], [[]], level="geometric").tolist() == [1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("level", LEVELS)
def test_a_weight_on_the_edge_is_inside(dtype, level):
    for d in np.linspace(-3, 3, 61, dtype=dtype):
        pair, edge = (np.full((1, 1), d), np.zeros((1, 1), dtype)), (math.exp(d),) * 2
        assert rk.rejection_mask(*pair, level=level, band=edge, veto=edge).all()
        assert rk.importance_weights(*pair, level=level, band=edge).all()
        assert not rk.rejection_mask(*pair, level=level, band=(1.0001 * edge[0], None)).any()


@pytest.mark.parametrize("level", ["token", "sequence", "geometric"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_band_sees_the_weight_before_the_cap(level, dtype):
    far = np.array([[0.0]], dtype), np.array([[-50.0]], dtype)
    for band, kept in [((0, 1e9), False), ((1e9, 1e22), True), ((1e22, np.inf), False)]:
        assert rk.rejection_mask(*far, level=level, band=band).item() == kept
        assert rk.rejection_mask(*far, level=level, veto=band).item() == kept
        assert rk.importance_weights(*far, level=level, band=band, cap=2).item() == 2 * kept


def test_a_weight_of_zero_is_inside_a_band_from_zero():
    assert rk.rejection_mask([[-1e300]], ONE, band=(0, 1)).tolist() == [[True]]


@pytest.mark.parametrize("options", [{"veto": (0.5, 2)}, {"level": "sequence", "band": (0.5, 2)}])
@pytest.mark.parametrize("token", [0, 20000, 69999])
def test_a_long_response_is_dropped_whole(options, token):
    zeros = np.zeros((3, 70000), np.float32)
    log_probs = zeros.copy()
    log_probs[1, token] = -1
    assert rk.rejection_mask(log_probs, zeros, **options).sum(1).tolist() == [70000, 0, 70000]


def test_short_rows_have_their_own_means():
    lengths = np.arange(3000) % 5
    d = rk.Ragged.from_lengths(np.full(lengths.sum(), 0.5, np.float32), lengths)
    weights = rk.importance_weights(d, 0 * d, level="geometric")
    np.testing.assert_allclose(weights, np.where(lengths > 0, math.exp(0.5), 1), 1e-6)


@pytest.mark.parametrize("gap", [1e-2, 1e-4])
def test_a_small_mismatch_keeps_its_digits_in_float32(gap):
    rng = np.random.default_rng(0)
    # As in a real run: long responses, most of whose tokens are nearly certain.
    log_probs = (-(rng.exponential(1, (2, 20000)) ** 6) / 100).astype(np.float32)
    rollout = (log_probs + gap * (0.1 + rng.normal(size=log_probs.shape))).astype(np.float32)
    expected = reference.mismatch(log_probs.tolist(), rollout.tolist())
    found = rk.mismatch(log_probs, rollout)
    assert_metrics(found, expected, 1e-5)
    assert found["correlation"] == pytest.approx(expected["correlation"], 1e-7)


@pytest.mark.parametrize(
    "log_probs",
    [[-9.0] + [-1e-3, -2e-3] * 255, [-1e-5, -2e-5, -4e-5], [-70.0, -71.0, -75.0], [-95, -99, -97]],
    ids=["an outlier first", "nearly certain", "unlikely", "below float32"],
)
def test_awkward_probabilities_in_float32(log_probs):
    rows = np.array([log_probs], np.float32)
    rollout = (rows * np.random.default_rng(0).uniform(0.9, 1.1, rows.shape)).astype(np.float32)
    expected = reference.mismatch(rows.tolist(), rollout.tolist())
    assert_metrics(rk.mismatch(rows, rollout), expected, 1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_wild_ratios(dtype):
    lowest = float(np.finfo(np.float32).min)
    for pair in ([[-1, -2, -60]], [[-31, -2, -1]]), ([[-61, -62]], [[-1, -1.5]]):
        found = rk.mismatch(*(np.array(x, dtype) for x in pair))
        assert_metrics(found, reference.mismatch(*pair), 1e-5 if dtype is np.float32 else 1e-12)
    pair = [[lowest, -1, lowest]], [[-1, -2, -1]]
    found = rk.mismatch(*(np.array(x, dtype) for x in pair))
    assert_metrics(found, reference.mismatch(*pair), 1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_what_is_undefined_is_nan(dtype):
    constant = np.full((3, 1000), -0.3, dtype)
    varying = np.linspace(-2, 0, 3000, dtype=dtype).reshape(3, 1000)
    for nothing in (rk.mismatch([], []), rk.mismatch(varying, varying, mask=0 * varying)):
        assert list(map(math.isnan, nothing.values())) == [True] * 9
    for pair in (constant, varying), (varying, constant), ([[-1.0]], [[-2.0]]):
        assert [k for k, x in rk.mismatch(*pair).items() if math.isnan(x)] == ["correlation"]
    same = rk.mismatch(varying, varying)
    assert (same.pop("effective_sample_size"), same.pop("correlation")) == (1, pytest.approx(1))
    assert not any(same.values())


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (rk.importance_weights, {"band": (2, 1)}, ValueError, "band must have low <= high"),
        (rk.importance_weights, {"band": 2}, TypeError, "band must be a pair"),
        (rk.importance_weights, {"floor": 3, "cap": 2}, ValueError, "floor must not be above cap"),
        (rk.importance_weights, {"floor": -1}, ValueError, "floor must be a finite number >= 0"),
        (rk.rejection_mask, {"veto": 1e-4}, TypeError, "veto must be a pair"),
        (rk.rejection_mask, {"veto": (-1, 1)}, ValueError, r"veto\[0\] must be"),
        (rk.rejection_mask, {"level": "turn"}, ValueError, "level must be one of"),
        (rk.mismatch, {"mask": [[1, 1]]}, ValueError, "response 0 has 1 tokens .* 2 in mask"),
    ],
)
def test_bad_arguments(function, options, error, message):
    with pytest.raises(error, match=message):
        function(ONE, ONE, **options)
