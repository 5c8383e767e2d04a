"""The benchmark's check of its peers can fail."""

import numpy as np
import pytest

from bench.agreement import Masked, check

LOSS, GRAD = 3e-3, np.random.default_rng(0).normal(size=1000) * 1e-7


def test_rounding_and_padding_do_not_count():
    check((np.float32(LOSS), GRAD.astype(np.float32)), (LOSS, GRAD))
    check(Masked([1, np.nan], [1, 0]), Masked([1, 0], [1, 0]))


@pytest.mark.parametrize(
    "found",
    [
        (0, GRAD),
        (1.01 * LOSS, GRAD),
        (np.nan, GRAD),
        (LOSS, 0 * GRAD),
        (LOSS, GRAD[:-1]),
        (LOSS, np.append(GRAD[:-1], 0)),
    ],
)
def test_a_wrong_loss_or_gradient_fails(found):
    with pytest.raises(AssertionError, match=r"result [01]"):
        check(found, (LOSS, GRAD))


def test_a_result_of_zeros_proves_nothing():
    with pytest.raises(AssertionError, match="scale 0"):
        check([0, 0], [0, 0])
