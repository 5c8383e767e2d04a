import numpy as np
import pytest

import rlhf_kernels as rk
from tests.support.batches import SEEDS, Batch

pytestmark = pytest.mark.usefixtures("simd")


@pytest.mark.parametrize("seed", SEEDS)
def test_matches_numpy(seed):
    batch = Batch(seed, [700, 0, 33, 5, 100])
    x, rows = batch.tokens(3.0, 2.0)
    valid, ddof = np.concatenate(rows), seed % 2
    found = rk.moments(x, mask=batch.mask)
    assert found.count == len(valid)
    assert (found.mean, found.variance(ddof)) == pytest.approx(
        (valid.mean(), valid.var(ddof=ddof)), 1e-12
    )
    expected = [(row - valid.mean()) / np.sqrt(valid.var(ddof=ddof) + 1e-8) for row in rows]
    batch.check_tokens(rk.whiten(x, mask=batch.mask, ddof=ddof), expected)


def test_shards_whiten_as_the_whole_batch_does():
    whole = np.random.default_rng(0).normal(5, 2, 1000)
    shards = np.split(whole, [0, 1, 700])
    merged = sum(map(rk.moments, shards))
    parts = [rk.whiten(shard, moments=merged) for shard in shards]
    np.testing.assert_allclose(np.concatenate(parts), rk.whiten(whole), atol=1e-12)


def test_a_small_spread_survives_a_large_mean():
    x = (1e4 + np.random.default_rng(0).normal(0, 0.01, 100_000)).astype(np.float32)
    wide = x.astype(float)
    np.testing.assert_allclose(
        rk.whiten(x, eps=0), (wide - wide.mean()) / wide.std(ddof=1), 1e-5, 1e-6
    )


@pytest.mark.parametrize("x", [[], [3.0], [0.35] * 2000])
@pytest.mark.parametrize("eps", [0, 1e-8])
def test_too_few_or_equal_entries_whiten_to_zero(x, eps):
    assert rk.whiten(np.array(x, np.float32), eps=eps).tolist() == [0] * len(x)


def test_per_response_data_keeps_its_shape_and_takes_a_mask():
    assert rk.whiten([1, np.nan, 3], mask=[1, 0, 1], ddof=0, eps=0).tolist() == [-1, 0, 1]
    assert rk.whiten(np.array([[1.0], [3.0]]), ddof=0, eps=0).tolist() == [[-1], [1]]
    with pytest.raises(ValueError, match=r"x must be finite, got nan at response 1$"):
        rk.whiten([1, np.nan, 3])


def test_a_column_and_a_flat_mask_go_together():
    x, mask = np.array([[1.0, 9], [np.nan, 9], [3, 9]]), np.array([[1, 0], [0, 1], [1, 0]])
    assert rk.whiten(x[:, :1], mask=mask[:, 0], ddof=0, eps=0).tolist() == [[-1], [0], [1]]
    assert rk.whiten(x[:, 0], mask=mask[:, :1], ddof=0, eps=0).tolist() == [-1, 0, 1]


def test_moments_must_be_moments():
    with pytest.raises(TypeError, match="must be a Moments, got tuple"):
        rk.whiten([1.0], moments=(2, 0.0, 1.0))
    with pytest.raises(ValueError, match=r"moments\.m2"):
        rk.whiten([1.0], moments=rk.Moments(2, 0.0, -1.0))


def test_an_overflowing_variance_raises():
    with pytest.raises(ValueError, match="x is too large"):
        rk.whiten([1e200, -1e200])
