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
    assert rk.ProportionalController(0.1, 1.0, horizon=100).update(0.0, 1000) == 1e-8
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
