"""Pickles of the public classes, written by the released commit that names the file."""

import pickle
from pathlib import Path

import pytest

import rlhf_kernels as rk

ROWS, REF = [[-1.0, -0.5], [], [-2.0]], [[-1.25, -1.0], [], [-1.5]]


@pytest.fixture(scope="module")
def stored():
    return pickle.loads(Path(__file__).with_name("4db282a.pickle").read_bytes())


def plain(value):
    if isinstance(value, tuple):
        return [type(value), *map(plain, value)]
    return value.tolist() if hasattr(value, "tolist") else value


def test_data_and_results(stored):
    expected = {
        "Ragged": rk.Ragged.from_lists(ROWS),
        "Moments": rk.Moments(3, 2.0, 2.0),
        "ShapedRewards": rk.token_rewards([1, 2, 3], ROWS, REF, beta=0.5),
        "GAE": rk.gae(ROWS, REF),
        "PPOAdvantages": rk.ppo_advantages([1, 2, 3], ROWS, REF, beta=0.5),
        "Loss": rk.value_loss(ROWS, None, REF),
        "GroupStats": rk.group_stats([1, 0, 1, 1], 2),
        "LogProbsAndEntropy": rk.log_probs_and_entropy([[0.0, float("-inf")]], [0]),
        "Grades": rk.grade([r"\boxed{6}"], [6]),
    }
    assert {name: plain(stored[name]) for name in expected} == {
        name: plain(value) for name, value in expected.items()
    }
    assert rk.sequence_sum(stored["Ragged"]).tolist() == [-1.5, 0, -2]


@pytest.mark.parametrize(
    "fresh", [rk.PPOClip(0.1, 0.3, 2.0), rk.GSPO(), rk.CISPO(1.0, 4.0), rk.SAPO(1.0, 2.0)], ids=repr
)
def test_objectives(stored, fresh):
    objective = stored[type(fresh).__name__]
    assert objective == fresh
    found, expected = (
        rk.policy_loss(ROWS, REF, [1, 1, -1], objective=x) for x in (objective, fresh)
    )
    assert plain(found) == plain(expected)


@pytest.mark.parametrize(
    ("kind", "beta"), [("Threshold", 1.0), ("Proportional", 0.55), ("Lagrangian", 1.0)]
)
def test_controllers(stored, kind, beta):
    assert stored[f"{kind}Controller"].update(4.0, 10) == beta
