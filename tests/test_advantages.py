import math

import numpy as np
import pytest

import rlhf_kernels as rk
from tests.support.batches import ESTIMATORS, SEEDS, Batch
from tests.support.reference import advantages as reference
from tests.support.reference import kl as reference_kl

pytestmark = pytest.mark.usefixtures("simd")


def discounting(batch):
    count = len(batch.widths)
    return {
        "gamma": batch.pick([1.0, 0.99, 0.5, 0.0]),
        "lam": batch.pick([1.0, 0.95, 0, batch.rng.random(count)]),
        "bootstrap": batch.pick([None, batch.responses()]),
    }


def check_gae(batch, result, rewards, values, gamma, lam, bootstrap):
    count = len(values)
    lams, lasts = np.broadcast_to(lam, count), bootstrap or [0.0] * count
    expected = [
        reference.gae(rewards[i], values[i], gamma, lams[i], lasts[i]) for i in range(count)
    ]
    batch.check_tokens(result.advantages, expected, 5)
    batch.check_tokens(result.returns, list(map(np.add, expected, values)), 5)


@pytest.mark.parametrize("seed", SEEDS)
def test_scans_match_plain_loops(seed):
    batch = Batch(seed)
    (rewards, reward_rows), (values, value_rows) = batch.tokens(), batch.tokens()
    options = discounting(batch)
    result = rk.gae(rewards, values, mask=batch.mask, **options)
    check_gae(batch, result, reward_rows, value_rows, **options)
    gamma, bootstrap = options["gamma"], options["bootstrap"]
    lasts = zip(reward_rows, bootstrap or [0.0] * len(reward_rows), strict=True)
    batch.check_tokens(
        rk.discounted_returns(rewards, gamma=gamma, mask=batch.mask, bootstrap=bootstrap),
        [reference.discounted_returns(row, gamma, last) for row, last in lasts],
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_ppo_advantages_match_plain_loops(seed):
    batch = Batch(seed)
    rewards, reward_rows = batch.tokens() if seed % 3 == 0 else [batch.responses()] * 2
    (policy, policy_rows), (ref, ref_rows), (values, value_rows) = (
        batch.tokens() for _ in range(3)
    )
    options = discounting(batch)
    shared = {"beta": 0.05, "mask": batch.mask, "estimator": batch.pick(ESTIMATORS)}
    kl = reference_kl.token_kl(policy_rows, ref_rows, shared["estimator"])
    sums = np.array([math.fsum(row) for row in kl])
    result = rk.ppo_advantages(rewards, policy, ref, values=values, **shared, **options)
    check_gae(
        batch, result, reference_kl.token_rewards(reward_rows, kl, 0.05), value_rows, **options
    )
    batch.check(result.kl, sums)
    if seed % 3:
        result = rk.ppo_advantages(rewards, policy, ref, **shared)
        batch.check(result.returns, rewards - 0.05 * sums)
        batch.check(result.advantages, rewards - np.mean(rewards) - 0.05 * sums)


@pytest.mark.parametrize("seed", [0, 20, 34])
def test_undiscounted_scans_stay_accurate_over_131072_tokens(seed):
    batch = Batch(seed, [131072])
    (rewards, reward_rows), (values, value_rows) = batch.tokens(0.1, 0.01), batch.tokens()
    result = rk.gae(rewards, values, mask=batch.mask)
    check_gae(batch, result, reward_rows, value_rows, 1.0, 1.0, None)


def test_a_hole_neither_discounts_nor_pays():
    result = rk.gae([[0, 9, 1]], [[0.5, 7, 0.2]], mask=[[1, 0, 1]], gamma=0.9, lam=0.8)
    assert result.advantages[0] == pytest.approx([0.256, 0, 0.8])
    assert result.returns[0] == pytest.approx([0.756, 0, 1.0])


def test_a_small_advantage_survives_large_values():
    rewards, values = np.full((1, 9), 1e-5, np.float32), np.full((1, 9), 1000, np.float32)
    advantages = rk.gae(rewards, values, bootstrap=1000).advantages
    np.testing.assert_allclose(advantages[0], 1e-5 * np.arange(9, 0, -1), 1e-5)


def test_bootstrap():
    result = rk.gae([[0, 0]], [[0.5, 0.2]], gamma=0.9, lam=0.8, bootstrap=1)
    assert result.advantages[0] == pytest.approx([0.184, 0.7])


def test_real_rollouts(sentiment):
    data = [sentiment[key] for key in ("reward", "log_probs_policy", "log_probs_reference")]
    result = rk.ppo_advantages(*data, beta=0.05, lam=0.95, values=sentiment["values"])
    assert result.advantages[0][:3] == pytest.approx([5.08695, 3.60827, 3.24541], abs=1e-5)


@pytest.mark.parametrize(
    "option", [{"gamma": 0.9}, {"lam": 0.9}, {"lam": [0.9]}, {"bootstrap": [1]}]
)
def test_discounting_needs_values(option):
    with pytest.raises(ValueError, match="need values"):
        rk.ppo_advantages([1], [[0]], [[0]], beta=0.1, **option)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"gamma": 1.1}, "gamma must be a finite number >= 0 and <= 1, got 1.1"),
        ({"lam": -0.1}, "lam must be between 0 and 1, got -0.1"),
        ({"lam": [1, 2]}, "lam must be between 0 and 1, got 2 at response 1"),
        ({"lam": [1]}, "lam has 1 responses, but token_rewards has 2"),
        ({"bootstrap": [0, math.nan]}, "bootstrap must be finite, got nan at response 1"),
    ],
)
def test_bad_discounting(option, message):
    with pytest.raises(ValueError, match=message):
        rk.gae([[0], [0]], [[0], [0]], **option)
