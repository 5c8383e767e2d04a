"""DAPO's soft length penalty."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import rlhf_kernels as rk

LENGTHS = [0, 80, 85, 90, 100, 200]
PENALTIES = [0, 0, -0.25, -0.5, -1, -1]


@pytest.mark.parametrize(
    ("lengths", "dtype"),
    [
        (LENGTHS, np.float64),
        (tuple(LENGTHS), np.float64),
        (np.array(LENGTHS, np.float64), np.float64),
        (np.array(LENGTHS, np.uint8), np.float32),
        (np.array(LENGTHS)[:, None], np.float32),
        (torch.tensor(LENGTHS), torch.float32),
        (torch.tensor(LENGTHS, dtype=torch.bfloat16), torch.float32),
        (torch.tensor(LENGTHS, dtype=torch.float64, requires_grad=True), torch.float64),
    ],
)
def test_overlong_penalty_follows_its_input(lengths, dtype):
    penalty = rk.overlong_penalty(lengths, limit=100, buffer=20)
    assert penalty.tolist() == PENALTIES
    assert penalty.dtype == dtype


def test_overlong_penalty_of_no_responses():
    assert rk.overlong_penalty([], limit=100, buffer=20).shape == (0,)


@given(st.lists(st.integers(0, 400)), st.integers(0, 200), st.integers(1, 200))
def test_overlong_penalty_matches_the_formula(lengths, free, buffer):
    expected = [0 if n <= free else -min(1, (n - free) / buffer) for n in lengths]
    assert rk.overlong_penalty(lengths, limit=free + buffer, buffer=buffer).tolist() == expected


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"lengths": [1, -1]}, ValueError, "lengths.*-1 at response 1"),
        ({"lengths": [1, 2, math.nan]}, ValueError, "lengths.*nan at response 2"),
        ({"lengths": torch.tensor([math.inf])}, ValueError, "lengths.*inf at response 0"),
        ({"lengths": np.ones((2, 3))}, ValueError, r"lengths.*shape \[2, 3\]"),
        ({"lengths": 5}, ValueError, "lengths.*got a single number"),
        ({"lengths": ["5"]}, TypeError, "lengths at response 0 must be a number"),
        ({"lengths": torch.ones(2, device="meta")}, TypeError, r"lengths\.cpu\(\)"),
        ({"limit": 0}, ValueError, "limit.*got 0"),
        ({"limit": "100"}, TypeError, "limit.*got str"),
        ({"buffer": 0}, ValueError, "buffer.*got 0"),
        ({"buffer": 101}, ValueError, "buffer.*<= 100, got 101"),
    ],
)
def test_overlong_penalty_names_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        rk.overlong_penalty(**{"lengths": [1], "limit": 100, "buffer": 20} | arguments)
