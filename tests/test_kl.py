import math

import numpy as np
import pytest

import rlhf_kernels as rk
from tests.support.batches import ESTIMATORS, FLOATS, SEEDS, Batch
from tests.support.reference import kl as reference

pytestmark = pytest.mark.usefixtures("simd")


@pytest.mark.parametrize("seed", SEEDS)
def test_kl_and_shaping_match_plain_loops(seed):
    batch = Batch(seed)
    policy, policy_rows = batch.tokens(-2)
    ref, ref_rows = batch.tokens(spread=0.5, near=policy_rows)
    rewards = batch.responses()
    for estimator in ESTIMATORS:
        options = {"mask": batch.mask, "estimator": estimator}
        kl = reference.token_kl(policy_rows, ref_rows, estimator)
        sums = [math.fsum(row) for row in kl]
        batch.check_tokens(rk.token_kl(policy, ref, **options), kl)
        batch.check(rk.sequence_kl(policy, ref, **options), sums)
        shaped = rk.shape_rewards(rewards, policy, ref, beta=0.1, **options)
        batch.check(shaped.rewards, np.array(rewards) - 0.1 * np.array(sums))
        batch.check(shaped.kl, sums)


@pytest.mark.parametrize("seed", SEEDS)
def test_token_rewards_match_plain_loops(seed):
    batch = Batch(seed)
    rewards, reward_rows = batch.tokens() if seed % 3 == 0 else [batch.responses()] * 2
    (policy, policy_rows), (ref, ref_rows) = batch.tokens(), batch.tokens()
    estimator, max_kl = batch.pick(ESTIMATORS), batch.pick([math.inf, 0.5])
    kl = reference.token_kl(policy_rows, ref_rows, estimator, max_kl)
    result = rk.token_rewards(
        rewards, policy, ref, beta=0.1, mask=batch.mask, estimator=estimator, max_kl=max_kl
    )
    batch.check_tokens(result.rewards, reference.token_rewards(reward_rows, kl, 0.1))
    batch.check(result.kl, [math.fsum(row) for row in kl])


@pytest.mark.parametrize("seed", SEEDS)
def test_sums_lengths_and_broadcasts(seed):
    batch = Batch(seed)
    x, rows = batch.tokens()
    values = batch.responses()
    batch.check(rk.sequence_sum(x, mask=batch.mask), [math.fsum(row) for row in rows])
    lengths = rk.sequence_lengths(x, mask=batch.mask)
    assert (lengths.dtype, lengths.tolist()) == (np.int64, [len(row) for row in rows])
    batch.check_tokens(
        rk.to_tokens(values, x, mask=batch.mask),
        [[value] * len(row) for value, row in zip(values, rows, strict=True)],
    )


@pytest.mark.parametrize("seed", [0, 12, 22, 38])
def test_rows_that_are_split_between_threads(seed):
    batch = Batch(seed, [0, 16383, 16384, 0, 16385, 3, 70001, 32768, 0])
    x, rows = batch.tokens(0.5)
    batch.check(rk.sequence_sum(x, mask=batch.mask), [math.fsum(row) for row in rows])
    ref, ref_rows = batch.tokens(0.5)
    differences = list(map(np.subtract, rows, ref_rows))
    batch.check_tokens(rk.token_kl(x, ref, mask=batch.mask), differences)


@pytest.mark.parametrize("seed", [0, 20, 40])
def test_many_short_rows(seed):
    batch = Batch(seed, np.random.default_rng(seed).integers(0, 40, 2500))
    (policy, policy_rows), (ref, ref_rows) = batch.tokens(), batch.tokens()
    for estimator in ("k1", "k3"):
        kl = reference.token_kl(policy_rows, ref_rows, estimator)
        batch.check(
            rk.sequence_kl(policy, ref, estimator=estimator), [math.fsum(row) for row in kl]
        )


@pytest.mark.parametrize(
    ("d", "expected"), [(1e-4, 5.0e-9), (-3, 16.0855), (-100, 4.85165e8), (-1e9, 4.85165e8)]
)
def test_k3_known_values(d, expected):
    policy = np.array([[d]], np.float32)
    assert rk.token_kl(policy, 0 * policy, estimator="k3") == pytest.approx(expected, 1e-4, 0)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-10)])
def test_k3_is_accurate_at_every_scale(dtype, tolerance):
    sizes = np.concatenate([np.geomspace(1e-15, 1e6, 2000), np.linspace(0.3, 1.1, 2000)])
    d = np.concatenate([sizes, -sizes]).astype(dtype)[None]
    expected = [[reference.estimate(x, "k3") for x in d[0].tolist()]]
    np.testing.assert_allclose(rk.token_kl(d, 0 * d, estimator="k3"), expected, tolerance)


@pytest.mark.parametrize("dtype", FLOATS[2:])
def test_every_finite_half_is_read_exactly(dtype):
    with np.errstate(invalid="ignore"):
        halves = np.arange(2**16, dtype=np.uint16).view(dtype)[None]
        finite = np.isfinite(halves.astype(np.float32))
    halves = halves[finite][None]
    np.testing.assert_array_equal(
        rk.token_kl(halves, np.zeros_like(halves)), halves.astype(np.float32)
    )


def test_reward_lands_on_the_last_valid_token():
    zeros = np.zeros((1, 5))
    result = rk.token_rewards([2.0], zeros, zeros, beta=0.1, mask=np.array([[1, 1, 0, 1, 0]]))
    assert result.rewards.tolist() == [[0, 0, 0, 2, 0]]


def test_an_empty_response_pays_nobody():
    rows = [[0.0], [], [0.0, 0.0]]
    assert rk.token_rewards([1, 2, 3], rows, rows, beta=0.1).rewards.tolist() == [[1], [], [0, 3]]


@pytest.mark.parametrize("function", [rk.shape_rewards, rk.token_rewards, rk.ppo_advantages])
def test_the_reference_is_optional_only_at_beta_zero(function):
    assert function([1.0], [[-1.0]], None, beta=0).kl.tolist() == [0]
    with pytest.raises(ValueError, match="beta > 0 needs ref_log_probs"):
        function([1.0], [[-1.0]], None, beta=0.1)


def test_unknown_estimator():
    with pytest.raises(
        ValueError, match="estimator must be one of 'k1', 'k2', 'k3', 'abs', got 'k4'"
    ):
        rk.sequence_kl([[0.0]], [[0.0]], estimator="k4")
