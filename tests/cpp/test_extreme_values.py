"""Finite inputs at the edge of their type, and junk where no token counts."""

import math

import numpy as np
import pytest

import rlhf_kernels as rk
from tests.support.calls import as_bytes

pytestmark = pytest.mark.usefixtures("simd")

LOWEST = float(np.finfo(np.float32).min)
# In one lane of a vector, in neighbouring lanes, and in different tiles.
PLACES = [(0, 64), (3, 4), (5, 999)]


def banned_at(places, dtype=np.float32):
    """Log-probs of -1, and a reference that gives two of the tokens its type's lowest number."""
    policy = np.full((1, 1000), -1, dtype)
    ref = policy.copy()
    ref[0, list(places)] = np.finfo(dtype).min
    return policy, ref


@pytest.mark.parametrize("places", PLACES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("estimator", ["k1", "k2", "k3", "abs"])
def test_at_beta_zero_a_huge_kl_leaves_the_reward_alone(places, dtype, estimator):
    pair, options = banned_at(places, dtype), {"beta": 0.0, "estimator": estimator}
    on_last = [[0] * 999 + [2]]
    assert rk.shape_rewards([2], *pair, **options).rewards.tolist() == [2]
    assert rk.ppo_advantages([2], *pair, **options).returns.tolist() == [2]
    for rewards in ([2], np.array(on_last, dtype)):
        assert rk.token_rewards(rewards, *pair, **options).rewards.tolist() == on_last
        scanned = rk.ppo_advantages(rewards, *pair, values=0 * pair[0], **options)
        assert scanned.advantages.tolist() == [[2] * 1000]


def test_at_beta_zero_the_dictionary_keeps_the_reward():
    result = rk.adaptive_kl_penalized_reward([2], [[1e308, 1e308]], [[-1e308, 0.0]], 0.0, 1.0)
    assert (result["mean_kl"], result["shaped_rewards"]) == (math.inf, [2])


@pytest.mark.parametrize("places", PLACES)
def test_a_loss_that_fits_is_finite_though_its_sum_does_not(places):
    policy, ref = banned_at(places)
    result = rk.policy_loss(policy, policy, [0], ref_log_probs=ref, beta=0.04)
    assert result.loss.dtype == np.float32
    assert result.loss == pytest.approx(0.04 * 2 * -LOWEST / 1000, 1e-6)  # 2.7e34
    assert result.metrics["kl"] == pytest.approx(2 * -LOWEST / 1000, 1e-6)
    assert result.grad[0, places[0]] == pytest.approx(0.04 / 1000, 1e-6)


def test_other_results_that_fit_though_their_terms_do_not():
    big, zeros = np.full((1, 100), 1e19, np.float32), np.zeros((1, 100), np.float32)
    assert rk.value_loss(big, None, zeros).loss == pytest.approx(5e37, 1e-6)
    assert rk.policy_loss(zeros, zeros, [3e38]).loss == pytest.approx(-3e38, 1e-6)
    options = {"beta": 1e-70, "estimator": "k2"}
    expected = pytest.approx(-1e-70 * LOWEST**2, 1e-6)
    policy, ref = banned_at((0, 1))
    assert rk.shape_rewards([0], policy, ref, **options).rewards[0] == expected
    assert rk.token_rewards([0], policy, ref, **options).rewards.sum() == expected
    short = [rk.Ragged.from_lengths(x[0], [10] * 100) for x in (policy, ref)]
    assert rk.shape_rewards([0] * 100, *short, **options).rewards[0] == expected


# Each takes per-token data, a per-response argument and a mask.
ACTS_ON_TOKENS = {
    "advantages": lambda x, y, mask: rk.policy_loss(x, x, y, mask=mask),
    "advantages of GSPO": lambda x, y, mask: rk.policy_loss(
        x, x, y, mask=mask, objective=rk.GSPO()
    ),
    "weights": lambda x, y, mask: rk.policy_loss(x, x, [1, 1], weights=y, mask=mask),
    "rewards": lambda x, y, mask: rk.token_rewards(y, x, x, beta=0.1, mask=mask),
    "rewards of PPO": lambda x, y, mask: rk.ppo_advantages(y, x, x, beta=0.1, values=x, mask=mask),
    "per_response": lambda x, y, mask: rk.to_tokens(y, x, mask=mask),
    "lam": lambda x, y, mask: rk.gae(x, x, lam=y, mask=mask),
    "bootstrap": lambda x, y, mask: rk.gae(x, x, bootstrap=y, mask=mask),
    "bootstrap of returns": lambda x, y, mask: rk.discounted_returns(x, bootstrap=y, mask=mask),
}
SECOND_IS_EMPTY = {
    "one column": (np.full((2, 1), -1, np.float32), np.array([[1], [0]])),
    "padded": (np.full((2, 3), -1, np.float32), np.array([[1, 0, 1], [0, 0, 0]])),
    "ragged": ([[-1.0, -2.0], []], None),
}


@pytest.mark.parametrize("name", ACTS_ON_TOKENS)
@pytest.mark.parametrize(("x", "mask"), SECOND_IS_EMPTY.values(), ids=SECOND_IS_EMPTY)
@pytest.mark.parametrize("shape", [(2,), (2, 1)])
@pytest.mark.parametrize("junk", [math.nan, -math.inf])
def test_a_value_that_meets_no_token_may_be_anything(name, x, mask, shape, junk):
    def call(*values):
        return as_bytes(ACTS_ON_TOKENS[name](x, np.reshape(values, shape), mask))

    assert call(1, junk) == call(1, 0)
    with pytest.raises(ValueError, match=f"^{name.split()[0]} must be finite, .* at response 0$"):
        call(junk, 1)


def test_a_reward_that_is_returned_is_checked_without_tokens():
    with pytest.raises(ValueError, match="rewards must be finite, got nan at response 0"):
        rk.shape_rewards([math.nan], [[]], [[]], beta=0.1)


def test_a_difference_that_overflows_float64_is_no_bad_input():
    result = rk.token_rewards([1e39], [[1e308]], [[-1e308]], beta=0.1)
    assert result.rewards.tolist() == [[-math.inf]]
