import math
from functools import partial

import numpy as np
import pytest

import rlhf_kernels as rk
from tests.support.batches import ESTIMATORS, SEEDS, Batch
from tests.support.reference import losses as reference

pytestmark = pytest.mark.usefixtures("simd")

OBJECTIVES = [rk.PPOClip(), rk.PPOClip(0.1, 0.28, 1.5), rk.GSPO(0.02, 0.03), rk.CISPO(), rk.SAPO()]
OBJECTIVES += [rk.GMPO(0.2, 0.3), rk.DPPO(0.03, 0.05, 1.5)]


def reduction(batch):
    return {
        "reduction": batch.pick(["token_mean", "sequence_mean"]),
        "denominator": batch.pick([None, 7.5]),
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_policy_loss_matches_plain_loops(seed):
    batch = Batch(seed)
    policy, rows = batch.tokens(-2)
    (old, old_rows), (ref, ref_rows) = (batch.tokens(spread=0.3, near=rows) for _ in range(2))
    for objective in OBJECTIVES:
        advantages, advantage_rows = batch.tokens_or_responses()
        weights, weight_rows = batch.pick(
            [batch.tokens_or_responses(), (None, [[1] * len(row) for row in rows])]
        )
        options = {
            "objective": objective,
            "beta": batch.pick([0.0, 0.1, 1.0]),
            "estimator": batch.pick(ESTIMATORS),
            "unbiased_kl": batch.pick([False, True]),
            **reduction(batch),
        }
        result = rk.policy_loss(
            policy, old, advantages, mask=batch.mask, weights=weights, ref_log_probs=ref, **options
        )
        loss, grads, metrics = reference.policy_loss(
            rows, old_rows, advantage_rows, weight_rows, ref_rows, **options
        )
        batch.check(result.loss, loss, sum(abs(x) for row in grads for x in row))
        batch.check_tokens(
            result.grad,
            grads,
            max(reference.shares(rows, options["reduction"], options["denominator"])),
        )
        assert result.metrics == pytest.approx(metrics, 1e-5, 1e-6)


@pytest.mark.parametrize("seed", SEEDS)
def test_value_loss_matches_plain_loops(seed):
    batch = Batch(seed)
    values, rows = batch.tokens()
    (old, old_rows), (returns, return_rows) = batch.tokens(spread=0.3, near=rows), batch.tokens()
    options = {"clip": batch.pick([None, 0.2]), **reduction(batch)}
    result = rk.value_loss(values, old, returns, mask=batch.mask, **options)
    loss, grads, clipped = reference.value_loss(rows, old_rows, return_rows, **options)
    batch.check(result.loss, loss)
    batch.check_tokens(result.grad, grads, 0.1)
    assert result.metrics == {"clip_fraction": pytest.approx(clipped)}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("log_ratio", "advantage", "objective", "loss", "grad", "clipped"),
    [
        (math.log(1.5), 1, rk.PPOClip(), -1.2, 0, 1),
        (math.log(1.5), -1, rk.PPOClip(), 1.5, 1.5, 0),
        (math.log(5), -1, rk.PPOClip(dual=3), 3, 0, 1),
        (0, 2, rk.PPOClip(), -2, -2, 0),
        (0, 2, rk.PPOClip(0, 0), -2, -2, 0),
        (21, -1, rk.PPOClip(), math.exp(20), 0, 1),
        (21, 1, rk.PPOClip(high=1e12), -math.exp(20), 0, 1),
        (21, 1, rk.CISPO(high=1e12), math.exp(20), -math.exp(20), 1),
        (21, 1, rk.DPPO(high=1, cap=1e12), math.exp(20), -math.exp(20), 1),
        (-200, 1, rk.PPOClip(), 0, 0, 0),
        (200, 0, rk.PPOClip(), 0, 0, 0),
        (200, -1, rk.GSPO(), math.exp(20), 0, 1),
        (200, -1, rk.SAPO(), 4 / 1.05, 0, 0),
        (-200, 1, rk.SAPO(tau_pos=500), 0, 0, 0),
        (1, 1, rk.GMPO(), -math.exp(0.4), 0, 1),
        (1, -1, rk.GMPO(), math.e, math.e, 0),
        (-1, -1, rk.GMPO(low=0.25), math.exp(-0.25), 0, 1),
        (200, -1, rk.GMPO(), math.exp(20), 0, 1),
        (math.log(0.5), 1, rk.CISPO(), 0.8, -0.8, 1),
    ],
)
def test_one_token(dtype, log_ratio, advantage, objective, loss, grad, clipped):
    policy = np.array([[-1]], dtype)
    result = rk.policy_loss(policy, policy - dtype(log_ratio), [advantage], objective=objective)
    assert (result.loss, result.grad.item()) == pytest.approx((loss, grad), 1e-6)
    assert result.metrics["clip_fraction"] == clipped


@pytest.mark.parametrize(
    ("d", "unbiased", "loss", "grad"),
    [
        (-3, False, 16.0855, -19.0855),
        (-3, True, 16.0855, -3),
        (-15, True, 3269001, -15),
        (-100, False, 4.85165e8, 0),
    ],
)
def test_k3_penalty(d, unbiased, loss, grad):
    policy = np.array([[d]], np.float32)
    result = rk.policy_loss(
        policy, policy, [0], ref_log_probs=0 * policy, beta=1, unbiased_kl=unbiased
    )
    assert (result.loss, result.grad.item()) == pytest.approx((loss, grad), 1e-5)


def test_gmpo_clips_each_token_and_averages_each_response():
    result = rk.policy_loss([[0.0, -1.2]], [[-1.0, -1.0]], [1], objective=rk.GMPO())
    assert result.loss == pytest.approx(-1.10517, abs=1e-5)
    assert result.grad.tolist() == [[0, pytest.approx(-0.55259, abs=1e-5)]]
    rows = [[0.0] * 3, [0.0]]
    assert rk.policy_loss(rows, rows, [1, 3], objective=rk.GMPO()).loss == -2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("p", "p_old", "advantage", "grad"),
    [
        (0.9, 0.6, 1, 0),
        (0.9, 0.6, -1, 1.5),
        (0.3, 0.6, 1, -0.5),
        (0.3, 0.6, -1, 0),
        (0.1, 0.001, 1, -20),
        # Past the cap on log-ratios, the probabilities still decide.
        (0.19, 1e-15, 1, -20),
        (0.21, 1e-15, 1, 0),
    ],
)
def test_dppo_limits_the_change_of_probability(dtype, p, p_old, advantage, grad):
    policy, old = (np.log(np.array([[x]], dtype)) for x in (p, p_old))
    result = rk.policy_loss(policy, old, [advantage], objective=rk.DPPO())
    assert (result.grad.item(), result.loss) == pytest.approx((grad, grad * math.log(p)), 1e-6)
    assert result.metrics["clip_fraction"] == (grad in (0, -20))


def test_real_rollouts_whole_and_in_micro_batches(sentiment):
    advantages = rk.group_advantages(sentiment["reward"], sentiment["prompt_id"])
    data = sentiment["log_probs_updated"], sentiment["log_probs_policy"], advantages
    for name, count, loss in [("token_mean", 3231, 0.0467957), ("sequence_mean", 256, -0.0404372)]:
        whole = rk.policy_loss(*data, reduction=name)
        assert whole.loss == pytest.approx(loss, abs=1e-7)
        assert whole.metrics["clip_fraction"] == 211 / 3231
        parts = [
            rk.policy_loss(*(x[part] for x in data), reduction=name, denominator=count)
            for part in (slice(0, 3), slice(3, 3), slice(3, None))
        ]
        assert sum(part.loss for part in parts) == pytest.approx(whole.loss, 1e-12)
        np.testing.assert_array_equal(
            np.concatenate([part.grad.values for part in parts]), whole.grad.values
        )


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_no_valid_token(objective):
    junk = np.full((2, 3), np.nan)
    result = rk.policy_loss(junk, junk, [1, 2], mask=np.zeros((2, 3)), objective=objective)
    assert (result.loss, result.grad.any()) == (0, False)
    assert result.metrics == {"clip_fraction": 0, "approx_kl": 0}


def test_approx_kl_is_unbiased_for_tokens_drawn_from_the_old_policy():
    # Four tokens, in the old policy's proportions 3:1; the new policy is even.
    result = rk.policy_loss(np.log([[0.5] * 4]), np.log([[0.75, 0.75, 0.75, 0.25]]), [1])
    assert result.metrics["approx_kl"] == pytest.approx(0.75 * math.log(1.5) + 0.25 * math.log(0.5))


def test_the_reference_is_not_read_at_beta_zero():
    assert rk.policy_loss([[0.0]], [[0.0]], [1], ref_log_probs=[[math.nan]]).loss == -1


def test_bradley_terry():
    assert rk.bradley_terry_loss([1], [0]).loss == pytest.approx(0.31326, abs=1e-5)
    assert rk.bradley_terry_loss([0], [1000]).loss == 1000
    result = rk.bradley_terry_loss([3, 0], [2, 0], margin=[1, 0])
    assert (result.loss, result.grad.tolist()) == (math.log(2), [-0.25, -0.25])
    assert result.metrics == {"accuracy": 0.5}


@pytest.mark.parametrize("seed", SEEDS)
def test_mean(simd, seed):
    batch = Batch(seed)
    x, rows = batch.tokens(mean=1)
    sums, means = list(map(math.fsum, rows)), [math.fsum(row) / len(row) for row in rows if row]
    mean = partial(rk.mean, x, mask=batch.mask)
    batch.check(mean(), sum(sums) / max(sum(map(len, rows)), 1))
    batch.check(mean(denominator=7), sum(sums) / 7)
    batch.check(mean(reduction="sequence_mean"), sum(means) / max(len(means), 1))
    batch.check(mean(reduction="sequence_mean", denominator=7), sum(means) / 7)


def test_the_band_is_inclusive():
    assert rk.importance_weights([[0.0]], [[0.0]], band=(1, 1)).tolist() == [[1]]


@pytest.mark.parametrize("kind", [rk.PPOClip, rk.GSPO, rk.CISPO])
def test_bounds_in_place_of_distances_are_refused(kind):
    for low, high in [(0.2, 0.28), (1.0, 4.0), (0.8, 0.9), (0.2, 1.5)]:
        assert kind(low, high).high == high
    with pytest.raises(ValueError, match=rf"call {kind.__name__}\(low=0.2, high=0.28\)$"):
        kind(0.8, 1.28)


@pytest.mark.parametrize("objective", [rk.GSPO(), rk.GMPO(30, 30)])
def test_the_cap_does_not_count_for_a_token_whose_response_is_under_it(objective):
    result = rk.policy_loss([[0.0, -21.0]], [[-21.0, 0.0]], [-1], objective=objective)
    assert (result.metrics["clip_fraction"], result.grad.tolist()) == (0, [[0.5, 0.5]])


def test_a_subclass_of_an_objective_acts_as_its_base():
    class Dapo(rk.PPOClip):
        pass

    assert rk.policy_loss([[-1.0]], [[-3.0]], [1], objective=Dapo(high=0.28)).loss == -1.28


ONE = [[0.0]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rk.policy_loss(ONE, ONE, [1], beta=0.1), ValueError, "needs ref_log_probs"),
        (lambda: rk.policy_loss(ONE, ONE, [1], objective="ppo"), TypeError, "objective must be"),
        (lambda: rk.policy_loss(ONE, ONE, [1], reduction="sum"), ValueError, "reduction must be"),
        (lambda: rk.policy_loss(ONE, ONE, [1], denominator=0), ValueError, "denominator .* > 0"),
        (lambda: rk.policy_loss(ONE, ONE, [math.nan]), ValueError, "advantages must be finite"),
        (
            lambda: rk.policy_loss(*np.zeros((2, 1, 2), "f"), [1e300]),
            ValueError,
            "advantages is too large.*response 0",
        ),
        (lambda: rk.value_loss(ONE, None, ONE, clip=0.2), ValueError, "clip needs old_values"),
        (lambda: rk.bradley_terry_loss([1], [1, 2]), ValueError, "rejected has 2 responses"),
        (lambda: rk.bradley_terry_loss([1], [1], smoothing=2), ValueError, "smoothing .* <= 1"),
        (lambda: rk.bradley_terry_loss([1], [1], weights=[1, 1]), ValueError, "weights has 2"),
        (lambda: rk.bradley_terry_loss([1], [1], denominator=0), ValueError, "denominator .* > 0"),
        (lambda: rk.mean([1.0, 2.0]), ValueError, "x must be per token"),
        (lambda: rk.PPOClip(dual=1), ValueError, "dual must be a finite number > 1"),
        (lambda: rk.GSPO(low=-1), ValueError, "low must be"),
        (lambda: rk.GMPO(high=math.nan), ValueError, "high must be"),
        (lambda: rk.DPPO(cap=0), ValueError, "cap must be a finite number > 0"),
        (lambda: rk.SAPO(tau_neg=0), ValueError, "tau_neg must be"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()
