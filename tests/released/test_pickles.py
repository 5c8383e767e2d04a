"""Pickles of the public classes, written by the released commit that names the file."""

import inspect
import pickle
from pathlib import Path

import pytest

import rlhf_kernels as rk
from tests.support.public import REF, ROWS, samples

HERE = Path(__file__).parent


@pytest.fixture(params=["4db282a", "99f3d59"])
def stored(request):
    return pickle.loads((HERE / f"{request.param}.pickle").read_bytes())


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [type(value), *map(plain, value)]
    if isinstance(value, rk.Turns):
        return plain(value.to_tokens(value.lengths))
    if isinstance(value, rk.Ragged):
        return [plain(value.values), value.offsets.tolist()]
    if hasattr(value, "state_dict"):
        return [type(value), value.state_dict()]
    return [type(value), value.dtype, value.tolist()] if hasattr(value, "tolist") else value


def test_each_opens_as_what_was_stored(stored):
    fresh = samples()
    assert len(stored) >= 16
    assert plain(stored) == {name: plain(fresh[name]) for name in stored}
    assert rk.sequence_sum(stored["Ragged"]).tolist() == [-1.5, 0, -2]


def test_every_public_class_has_a_sample():
    assert {name for name in rk.__all__ if inspect.isclass(getattr(rk, name))} <= samples().keys()


def test_new_pickles_name_public_modules():
    classes = filter(inspect.isclass, (getattr(rk, name) for name in rk.__all__))
    assert [each for each in classes if "._" in each.__module__] == []


def test_objectives_give_the_same_loss(stored):
    fresh = samples()
    for name in {"PPOClip", "GSPO", "CISPO", "SAPO", "GMPO", "DPPO"} & stored.keys():
        found, expected = (
            rk.policy_loss(ROWS, REF, [1, 1, -1], objective=x[name]) for x in (stored, fresh)
        )
        assert plain(found) == plain(expected)


@pytest.mark.parametrize(
    ("kind", "beta"), [("Threshold", 1.0), ("Proportional", 0.55), ("Lagrangian", 1.0)]
)
def test_controllers(stored, kind, beta):
    assert stored[f"{kind}Controller"].update(4.0, 10) == beta


def test_controller_states():
    states = pickle.loads((HERE / "99f3d59.pickle").read_bytes())["states"]
    controllers = rk.ThresholdController(9, 9), rk.ProportionalController(9, 9)
    controllers += (rk.LagrangianController(9, 9, learning_rate=9),)
    for controller, state in zip(controllers, states, strict=True):
        controller.load_state_dict(state)
    assert [controller.update(4.0, 10) for controller in controllers] == [1.0, 0.55, 1.0]
