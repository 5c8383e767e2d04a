import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlhf_kernels as rk
from tests.support.reference import advantages as reference

reward = st.sampled_from([0.0, 1.0, 0.35, math.nan]) | st.floats(-10, 10).map(lambda x: round(x, 3))


@pytest.mark.parametrize("baseline", ["mean", "leave_one_out", "length_weighted"])
@given(
    rows=st.lists(st.tuples(reward, st.integers(0, 3), st.integers(0, 3)), max_size=20),
    scale=st.sampled_from(["group", "batch", "none"]),
    ddof=st.integers(0, 1),
    eps=st.sampled_from([0.0, 1e-6]),
)
def test_matches_plain_loops(baseline, rows, scale, ddof, eps):
    rewards, labels, lengths = ([row[i] for row in rows] for i in range(3))
    options = {"lengths": lengths, "baseline": baseline, "scale": scale, "ddof": ddof, "eps": eps}
    expected = reference.group_advantages(rewards, labels, **options)
    assert rk.group_advantages(rewards, labels, **options) == pytest.approx(expected, 1e-10, 1e-10)


@pytest.mark.parametrize("baseline", ["mean", "leave_one_out", "length_weighted"])
@given(
    # Quarters, so that a mean of 0 is exactly that.
    rows=st.lists(
        st.tuples(st.sampled_from([-1, 0, 0.25, 2, math.nan]), *[st.integers(0, 3)] * 3),
        max_size=24,
    ),
    scale=st.sampled_from(["group", "batch", "none", "mean"]),
    kind=st.sampled_from(
        [list, np.array, lambda x: np.array(x, str), lambda x: list(zip(x, x, strict=True))]
    ),
)
def test_trajectories_match_plain_loops(baseline, rows, scale, kind):
    rewards, labels, trajectories, lengths = ([row[i] for row in rows] for i in range(4))
    options = {"lengths": lengths, "baseline": baseline, "scale": scale, "ddof": 1, "eps": 1e-3}
    expected = reference.trajectory_advantages(rewards, labels, trajectories, **options)
    found = rk.group_advantages(rewards, kind(labels), trajectories=kind(trajectories), **options)
    assert found == pytest.approx(expected, 1e-10, 1e-10)


def test_stats_count_trajectories():
    stats = rk.group_stats([9, 1, 0, None, 1, 1], list("xxxxyy"), trajectories=list("aabbaa"))
    assert (stats.group.tolist(), stats.size.tolist()) == ([0, 0, 0, 0, 1, 1], [2, 1])
    assert (stats.mean.tolist(), stats.informative.tolist()) == ([0.5, 1], [True, False])


@pytest.mark.parametrize("step", [1, 2**16, 2**32, 2**44])
def test_many_labels_that_share_their_low_bits(step):
    labels = np.tile(np.arange(50000) * step, 2)
    for form in (labels, labels.tolist()):
        assert np.array_equal(rk.group_stats(0 * labels, form).group, labels // step)


@pytest.mark.parametrize("rewards", [np.full(8, 0.35, np.float32), [0.1] * 3, [2.0]])
def test_equal_rewards_give_exactly_zero(rewards):
    stats = rk.group_stats(rewards, len(rewards))
    assert (stats.std.tolist(), stats.informative.tolist()) == ([0], [False])
    assert not rk.group_advantages(rewards, len(rewards)).any()


@pytest.mark.parametrize(
    ("rewards", "groups", "options", "expected"),
    [
        ([1.0, 1.00001, 2.0, 2.00001], 2, {}, [-0.6195, 0.6195] * 2),
        ([1, None, 0, 1], 4, {}, [0.5773, 0, -1.1547, 0.5773]),
        ([1, 0, 0, 0], 4, {"baseline": "leave_one_out"}, [1, -1 / 3, -1 / 3, -1 / 3]),
        ([1, 0], 2, {"baseline": "length_weighted", "lengths": [3, 1]}, [0.25, -0.75]),
        ([None, None, 1, 0], 4, {"trajectories": list("aaab")}, [0.7071] * 3 + [-0.7071]),
        ([0, 1, 5, 0], 4, {"trajectories": 2}, [0.7071] * 2 + [-0.7071] * 2),
        ([1, 0, 0, 0], 4, {"scale": "mean"}, [3, -1, -1, -1]),
        ([-1, -3], 2, {"scale": "mean"}, [0.5, -0.5]),
        ([-1, 1], 2, {"scale": "mean", "eps": 0.0}, [0, 0]),
    ],
)
def test_known_answers(rewards, groups, options, expected):
    assert rk.group_advantages(rewards, groups, **options) == pytest.approx(expected, abs=1e-4)


LETTERS = list("ababac")


@pytest.mark.parametrize(
    "labels",
    [
        LETTERS,
        tuple(LETTERS),
        np.array(LETTERS),
        list(np.array(LETTERS)),
        np.array(LETTERS, object),
        np.array(LETTERS, "S3"),
        np.array(LETTERS)[:, None],
        np.repeat(LETTERS, 2)[::2],
        np.array([9, -1, 9, -1, 9, 0], ">i4"),
        [2**70, 1, 2**70, np.int8(1), 2**70, "1"],
        [(1, "a"), (1, "b"), (np.int8(1), np.str_("a")), (1, "b"), (1, "a"), ("1", "a")],
        [-1, -2, -1, -2, -1, (-1,)],  # the first two have one hash
    ],
)
def test_labels_as_trainers_have_them(labels):
    expected = [1.1547, 0.7071, -0.5773, -0.7071, -0.5773, 0]
    assert rk.group_advantages([1, 5, 0, 3, 0, 2], labels) == pytest.approx(expected, abs=1e-4)


def test_stats_leave_out_missing_rewards():
    stats = rk.group_stats([None, 1, 3, None, 5], ["z", "a", "a", "a", "b"])
    assert (stats.group.tolist(), stats.size.tolist()) == ([0, 1, 1, 1, 2], [0, 2, 1])
    np.testing.assert_array_equal(stats.mean, [math.nan, 2, 5])
    assert stats.std.tolist() == [0, math.sqrt(2), 0]
    assert stats.informative.tolist() == [False, True, False]


def test_real_rollouts(sentiment):
    advantages = rk.group_advantages(sentiment["reward"], sentiment["prompt_id"])
    assert advantages[:3] == pytest.approx([1.39390, -0.91968, 0.50560], abs=1e-5)


@pytest.mark.parametrize(
    ("rewards", "groups", "options", "error", "message"),
    [
        ([0] * 10, 4, {}, ValueError, "divides the 10 responses, got 4"),
        ([0, 1], 0, {}, ValueError, "groups must be from 1"),
        ([0, 1], True, {}, TypeError, "groups must be an integer, got bool"),
        ([0, 1], "ab", {}, TypeError, "groups must be an integer, got str"),
        ([0, 1], ["a"], {}, ValueError, "1 labels, but there are 2 responses"),
        ([0, 1], ["a", None], {}, TypeError, "got NoneType at response 1"),
        ([0, 1], np.array([0.5, 1.5]), {}, TypeError, "got float at response 0"),
        ([0, 1], [(1, "a"), (1, 0.5)], {}, TypeError, "tuples of them, got float at response 1"),
        ([0, 1], np.ones((2, 2), int), {}, ValueError, "pass a list of tuples"),
        ([0, 1], 2, {"trajectories": [1]}, ValueError, "trajectories has 1 labels"),
        ([0, 1], 2, {"trajectories": [1, None]}, TypeError, "^trajectories .* at response 1"),
        ([1e160, -1e160], 2, {}, ValueError, "variance overflows"),
        ([0, math.inf], 2, {}, ValueError, "rewards must be finite, got inf at response 1"),
        ([0, 1], 2, {"baseline": "length_weighted"}, ValueError, "needs lengths"),
        ([0, 1], 2, {"baseline": "length_weighted", "lengths": [1]}, ValueError, "lengths has 1"),
        ([0, 1], 2, {"baseline": "length_weighted", "lengths": [1, -1]}, ValueError, "negative"),
        ([0, 1], 2, {"scale": "std"}, ValueError, "scale must be one of"),
        ([0, 1], 2, {"ddof": 2}, ValueError, "ddof must be from 0 to 1"),
    ],
)
def test_bad_arguments(rewards, groups, options, error, message):
    with pytest.raises(error, match=message):
        rk.group_advantages(rewards, groups, **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("container", [np.array, list, lambda x: np.array(x).tolist()])
@pytest.mark.parametrize("scale", ["group", "batch", "none", "mean"])
@pytest.mark.parametrize(
    "terms", [[0.1, 0.8, 0.7, 0.2], [-0.1, -0.8, -0.7, -0.2], [1, -0.9, 0.1, 0]]
)
def test_rewards_that_differ_only_by_rounding_are_a_tie(dtype, container, scale, terms):
    a, b, c, d = map(dtype, terms)
    rewards = container([a + b, c + d])
    assert rewards[0] != rewards[1]
    stats = rk.group_stats(rewards, 2)
    assert (stats.std.tolist(), stats.informative.tolist()) == ([0], [False])
    assert not rk.group_advantages(rewards, 2, scale=scale, eps=0).any()


@pytest.mark.parametrize(
    "rewards",
    [
        np.array([1, 1.000001], np.float32),
        np.array([0, 1e-30], np.float32),
        np.array([10**7, 10**7 + 1], np.float32),
        np.array([1, 1.001], np.float16),
        [0.9, 0.9 + 1e-14],
        [2**52, 2**52 + 2],
    ],
)
def test_a_small_difference_is_not_a_tie(rewards):
    assert rk.group_advantages(rewards, 2, eps=0).tolist() == pytest.approx(
        [-(0.5**0.5), 0.5**0.5], 0.02
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("penalty", [0.5, 0.8, 0.875, 1.0])
def test_a_tie_survives_a_penalty_that_cancels_most_of_it(dtype, penalty):
    rewards = np.array([0.1, 0.7], dtype) + np.array([0.8, 0.2], dtype) - dtype(penalty)
    assert rewards[0] != rewards[1]
    assert not rk.group_advantages(rewards, 2).any()
