import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlhf_kernels as rk
from tests.support.batches import SEEDS, Batch
from tests.support.reference import kl as reference

job = rk.adaptive_kl_penalized_reward


def test_worked_example():
    result = job(
        [1.0, 0.5, -0.25], [[-1.0, -0.5], [-2.0], []], [[-1.25, -1.0], [-1.5], []], 0.2, 0.05
    )
    assert list(result.items()) == [
        ("per_response_kl", [0.75, -0.5, 0.0]),
        ("mean_kl", 0.0833),
        ("shaped_rewards", [0.85, 0.6, -0.25]),
        ("updated_beta", 0.3),
    ]


@pytest.mark.parametrize(
    ("kl", "target", "beta"),
    [(1.125, 0.75, 0.3), (0.5, 0.75, 0.3), (0.75004, 0.5, 0.45), (0.4999, 0.75, 0.2)],
)
def test_thresholds_are_strict_and_see_the_unrounded_mean(kl, target, beta):
    assert job([0], [[kl]], [[0]], 0.3, target)["updated_beta"] == beta


def test_real_rollouts(sentiment):
    data = [sentiment[key] for key in ("reward", "log_probs_policy", "log_probs_reference")]
    result = job(*data, 0.1, 0.2)
    assert (result["mean_kl"], result["updated_beta"]) == (0.5342, 0.15)
    assert result["per_response_kl"][:3] == [-0.3199, 0.3883, 0.0465]
    assert result == reference.adaptive_kl(*data, 0.1, 0.2)


# Five decimal places put a tenth of all values on a rounding tie.
number = (
    st.integers(-(10**6), 10**6).map(lambda n: n / 1e5)
    | st.floats(-1e13, 1e13)
    | st.integers(-9, 9)
)


@given(
    st.lists(
        st.tuples(number, st.lists(st.tuples(number, number), max_size=40)), min_size=1, max_size=5
    )
)
def test_lists_equal_a_python_loop_exactly(rows):
    rewards = [reward for reward, _ in rows]
    policy, ref = ([[pair[i] for pair in row] for _, row in rows] for i in (0, 1))
    assert job(rewards, policy, ref, 0.25, 0.5, 2) == reference.adaptive_kl(
        rewards, policy, ref, 0.25, 0.5, 2
    )


@pytest.mark.parametrize("row_type", [list, tuple])
@pytest.mark.parametrize("masked", [False, True])
def test_lists_are_summed_from_left_to_right(row_type, masked):
    row = row_type([1e16, *[1.0] * 40, -1e16])  # any other order keeps some of the ones
    mask = [[1] * 42] if masked else None
    assert job([0], [row], [[0] * 42], 0.1, 1, mask=mask)["per_response_kl"] == [0]
    for rows in ([row], [np.array(row)]):
        assert rk.sequence_kl(rows, [[0] * 42], mask=mask).tolist() == [0]


@pytest.mark.parametrize("offset", [0, 1e3, 1e9, 2.0**38, 2.0**39, 1e300])
def test_rounding_ties_are_pythons(offset):
    values = (np.arange(-5000, 5000) * 1e-4 + 5e-5 + offset).tolist()
    shaped = job(values, [[]] * len(values), [[]] * len(values), 0.0, 1.0)["shaped_rewards"]
    assert shaped == [round(x, 4) for x in values]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_layout_gives_plain_lists(seed):
    batch = Batch(seed)
    (policy, policy_rows), (ref, ref_rows) = batch.tokens(), batch.tokens()
    rewards = batch.responses()
    result = job(np.array(rewards), policy, ref, 0.1, 1.0, mask=batch.mask)
    expected = reference.adaptive_kl(rewards, policy_rows, ref_rows, 0.1, 1.0)
    assert result == expected
    assert {type(x) for x in [*result["shaped_rewards"], result["mean_kl"]]} == {float}


def test_fourth_decimal_holds_on_a_long_float32_row(simd):
    policy, ref = (np.full((1, 131072), x, np.float32) for x in (-0.1, -7.3))
    exact = 131072 * (float(policy[0, 0]) - float(ref[0, 0]))
    assert job([0.0], policy, ref, 0.1, 1.0)["mean_kl"] == round(exact, 4)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([], [], [], 0.1, 1), ValueError, "at least one response"),
        (
            ([1], [[1, 2, 3]], [[1, 2]], 0.1, 1),
            ValueError,
            "response 0 has 3 tokens in log_probs_policy, but 2 in",
        ),
        (([1, 2], [[1]], [[1]], 0.1, 1), ValueError, "rewards has 2 responses, but .* has 1"),
        (([math.nan], [[1]], [[1]], 0.1, 1), ValueError, "rewards must be finite.*response 0"),
        (([1], [[1]], [[1]], -0.1, 1), ValueError, "beta must be a finite number >= 0, got -0.1"),
        (([1], [[1]], [[1]], math.inf, 1), ValueError, "beta must be a finite"),
        (([1], [[1]], [[1]], "0.1", 1), TypeError, "beta must be a number, got str"),
        (([1], [[1]], [[1]], 0.1, 0), ValueError, "kl_target must be a finite number > 0"),
        (([1], [[1]], [[1]], 0.1, 1, 0.5), ValueError, "beta_update_factor .* >= 1"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        job(*arguments)
