import json
import math

import numpy as np
import pytest

import rlhf_kernels as rk

MAKERS = [
    lambda beta: rk.ThresholdController(beta, 1.0, factor=1 + beta),
    lambda beta: rk.ProportionalController(beta, 1.0, horizon=1000 * beta),
    lambda beta: rk.LagrangianController(beta, 1.0, learning_rate=beta / 7),
]


@pytest.mark.parametrize(
    ("kl", "beta"), [(1.51, 0.6), (1.5, 0.4), (1 / 1.5, 0.4), (0.66, 0.4 / 1.5)]
)
def test_threshold(kl, beta):
    assert rk.ThresholdController(0.4, 1.0).update(kl) == pytest.approx(beta)


def test_threshold_does_not_stick_where_the_rounded_dict_would():
    controller = rk.ThresholdController(0.1, 1.0)
    for _ in range(30):
        controller.update(0.0)
    assert controller.beta == pytest.approx(5.2e-7, rel=0.01)


def test_proportional():
    assert rk.ProportionalController(0.1, 1.0, horizon=100).update(1.1, 50) == pytest.approx(0.105)
    assert rk.ProportionalController(0.1, 6.0, horizon=1000).update(1.0, 8192) == 0.05
    assert rk.ProportionalController(0.1, 6.0, horizon=1000).update(9.0, 8192) == 0.2
    with pytest.raises(ValueError, match="needs n_responses"):
        rk.ProportionalController(0.1, 1.0).update(1.0)


def test_lagrangian_stays_within_its_bounds():
    controller = rk.LagrangianController(0.5, 1.0, learning_rate=0.25, min_beta=0, max_beta=2)
    assert [controller.update(kl) for kl in (np.float32(2), 100, -100)] == [0.75, 2, 0]


@pytest.mark.parametrize("make", MAKERS)
def test_continues_exactly_from_json(make):
    original, loaded = make(0.1), make(0.7)
    original.update(3.3, 64)
    loaded.load_state_dict(json.loads(json.dumps(original.state_dict())))
    for kl in (0.1, 2.7, 1.05):
        assert loaded.update(kl, 64) == original.update(kl, 64)


@pytest.mark.parametrize(
    ("make", "stored", "beta"),
    list(
        zip(
            MAKERS,
            [
                '"kind": "threshold", "factor": 2.0',
                '"kind": "proportional", "horizon": 20.0',
                '"kind": "lagrangian", "learning_rate": 0.25',
            ],
            [1.0, 0.55, 1.0],
            strict=True,
        )
    ),
)
def test_format_1_opens(make, stored, beta):
    state = json.loads(
        '{"format": 1, "beta": 0.5, "target": 2.0, "min_beta": 1e-08, "max_beta": 1e8, '
        + stored
        + "}"
    )
    controller = make(0.1)
    controller.load_state_dict(state)
    assert controller.update(4.0, 10) == beta


@pytest.mark.parametrize("make", MAKERS)
def test_bad_input_leaves_the_state_alone(make):
    controller = make(0.1)
    before = controller.state_dict()
    for kl in (math.nan, math.inf):
        with pytest.raises(ValueError, match="mean_kl must be a finite number"):
            controller.update(kl, 8)
    for change in ({"format": 2}, {"kind": "other"}, {"target": -1}, {"surplus": 1}):
        with pytest.raises(ValueError, match=next(iter(change))):
            controller.load_state_dict(before | {"beta": 9.0} | change)
    assert controller.state_dict() == before


def test_a_new_target_takes_effect():
    controller = rk.ThresholdController(0.1, 6.0)
    controller.target = 1.0
    assert controller.update(3.0) == pytest.approx(0.15)


@pytest.mark.parametrize("make", MAKERS)
def test_every_setting_is_a_checked_attribute(make):
    controller = make(0.1)
    for name, value in list(controller.state_dict().items())[2:]:
        setattr(controller, name, 2 * value)
        with pytest.raises(ValueError, match=f"{name} must be a finite number"):
            setattr(controller, name, -1)
        assert getattr(controller, name) == controller.state_dict()[name] == 2 * value
    with pytest.raises(AttributeError, match="no 'kl_target': you can set beta, target, "):
        controller.kl_target = 1.0


def test_a_subclass_may_have_attributes_of_its_own():
    class Logged(rk.ThresholdController):
        def __init__(self):
            self.history = []
            super().__init__(0.1, 6.0)

    assert (Logged().history, Logged().target) == ([], 6)
