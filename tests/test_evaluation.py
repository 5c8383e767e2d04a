"""`pass_at_k` and `majority_vote`."""

import itertools
import math
from collections import Counter
from fractions import Fraction
from statistics import fmean
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import rlhf_kernels as rk
from rlhf_kernels._grading.compare.answers import Answer
from tests.support.pairs import EQUAL, FINISHED


def members(values, labels):
    """Each group's indices that have a value, in order of first appearance."""
    return [
        [i for i, value in enumerate(values) if labels[i] == label and value is not None]
        for label in dict.fromkeys(labels)
    ]


def test_worked_cases():
    assert [rk.pass_at_k([1, 0, 0, 0], 4, k).item() for k in (1, 2, 4)] == [0.25, 0.5, 1]
    assert rk.majority_vote(["3", "0.5", None, r"\frac12"], 4).tolist() == [1]


@given(
    st.lists(st.tuples(st.sampled_from([0, 1, None]), st.sampled_from("abc")), max_size=14),
    st.integers(1, 5),
)
def test_pass_at_k_is_the_share_of_subsets_that_pass(rows, k):
    correct, labels = [row[0] for row in rows], [row[1] for row in rows]
    expected = [
        fmean(any(correct[i] for i in subset) for subset in itertools.combinations(group, k))
        if len(group) >= k
        else math.nan
        for group in members(correct, labels)
    ]
    np.testing.assert_allclose(rk.pass_at_k(correct, labels, k), expected, rtol=1e-15)


def test_pass_at_k_of_a_large_group_is_exact():
    correct = np.arange(100_000) == 0
    assert rk.pass_at_k(correct.astype(float), 100_000, 2000).tolist() == [0.02]


@pytest.mark.parametrize("k", [1, 7, 5000, 9999])
def test_pass_at_k_of_many_large_groups(k):
    n, counts = 10_000, [0, 1, 2, 3, 30, 5000, 5001, 9999, 10_000]
    correct = (np.arange(n) < np.array(counts)[:, None]).astype(float)
    expected = [float(1 - Fraction(math.comb(n - c, k), math.comb(n, k))) for c in counts]
    np.testing.assert_allclose(rk.pass_at_k(correct.ravel(), n, k), expected, rtol=1e-15)


@pytest.mark.parametrize(
    "correct",
    [
        [True, False],
        np.array([1, 0], np.float32),
        torch.tensor([1, 0]),
        torch.tensor([1.0, 0]).double(),
    ],
)
def test_pass_at_k_gives_the_type_that_group_stats_gives(correct):
    result, mean = rk.pass_at_k(correct, 2, 1), rk.group_stats(correct, 2).mean
    assert (type(result), result.dtype, result.tolist()) == (type(mean), mean.dtype, [0.5])


SPELLINGS = {"0.5": 1, r"\frac12": 1, "2/4": 1, r"\sqrt8": 2, r"2\sqrt2": 2, "3": 3, None: None}
SPELLINGS |= {"it is 3!?": 4, "It is 3 ! ?": 5}


@given(st.lists(st.tuples(st.sampled_from(list(SPELLINGS)), st.integers(0, 2)), max_size=20))
def test_majority_vote_counts_values_and_breaks_ties_by_order(rows):
    answers, labels = [row[0] for row in rows], [row[1] for row in rows]
    values, expected = [SPELLINGS[answer] for answer in answers], []
    for group in members(values, labels):
        votes = Counter(values[i] for i in group)
        expected.append(next((i for i in group if votes[values[i]] == max(votes.values())), -1))
    assert rk.majority_vote(answers, labels).tolist() == expected


def test_an_answer_joins_an_earlier_one_that_names_it():
    assert rk.majority_vote(["m + n = 6", "7", "7", "6"], 4).tolist() == [0]


def test_every_pair_of_equal_answers_votes_together():
    ballots = [one for _, *pair in EQUAL + FINISHED for one in ["zzz", *pair]]
    winners = rk.majority_vote(ballots, 3)
    assert [ballots[i + 1 : i + 3] for i in winners if i % 3 != 1] == []


@pytest.mark.parametrize("form", ["{}x^2 + {}x", "({}, {})", "{}x + {}y = 1", r"\sum_{} k^{}"])
def test_different_answers_are_seldom_compared(form, monkeypatch):
    answers = [form.format(*pair) for pair in itertools.combinations(range(2, 47), 2)]
    compared = Mock(side_effect=Answer.equals)
    monkeypatch.setattr(Answer, "equals", lambda *pair: compared(*pair))
    assert rk.majority_vote([*answers, f"${answers[-1]}$"], 991).tolist() == [989]
    assert 0 < compared.call_count < len(answers)


def test_labels_as_a_tensor_give_a_tensor():
    winners = rk.majority_vote(["1", " ", "2"], torch.tensor([7, 3, 7]))
    torch.testing.assert_close(winners, torch.tensor([0, -1]))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rk.pass_at_k([1, 0.5], 2, 1), ValueError, r"correct .* got 0\.5 at response 1"),
        (lambda: rk.pass_at_k([1, "1"], 2, 1), TypeError, "correct at response 1"),
        (lambda: rk.pass_at_k([1, 0], 2, 0), ValueError, "k must be at least 1, got 0"),
        (lambda: rk.pass_at_k([1, 0], 2, 1.0), TypeError, "k must be an integer"),
        (lambda: rk.pass_at_k([1, 0], 3, 1), ValueError, "divides the 2 responses, got 3"),
        (
            lambda: rk.majority_vote(["1"], [0, 1]),
            ValueError,
            "2 labels, but there are 1 responses",
        ),
        (lambda: rk.majority_vote(["1", 1], 2), TypeError, "extracted .* got int at response 1"),
        (lambda: rk.majority_vote("12", 2), TypeError, "extracted must be a sequence"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
