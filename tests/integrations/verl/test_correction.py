"""Our weights, masks and metrics against the rollout correction of verl."""

import pytest
import torch
from verl.trainer.ppo import rollout_corr_helper as verl
from verl.utils.debug.metrics import pearson_correlation_coefficient

import rlhf_kernels as rk


@pytest.fixture
def sampled(batch):
    return batch["log_probs"], batch["old_log_probs"], batch["response_mask"]


@pytest.mark.parametrize("level", ["token", "sequence"])
@pytest.mark.parametrize(
    ("threshold", "options"), [(1.5, {"cap": 1.5}), ("0.5_1.5", {"band": (0.5, 1.5)})]
)
def test_importance_weights(sampled, level, threshold, options):
    new, old, mask = sampled
    theirs, _ = verl.compute_rollout_correction_weights(new - old, mask, level, threshold)
    ours = rk.importance_weights(new, old, mask=mask, level=level, **options)
    if level == "sequence":
        ours = rk.to_tokens(ours, new, mask=mask)
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize(
    ("option", "level"),
    [("token_k1", "token"), ("seq_sum_k1", "sequence"), ("seq_mean_k1", "geometric")],
)
@pytest.mark.parametrize(
    ("threshold", "low", "high"), [("0.8_1.03", 0.8, 1.03), (1.1, 1 / 1.1, 1.1)]
)
def test_rejection_mask(sampled, option, level, threshold, low, high):
    new, old, mask = sampled
    theirs, _ = verl.compute_rollout_rejection_mask(new - old, mask, option, threshold)
    # verl's thresholds are on the inverse of the weight.
    band = (1 / high, 1 / low)
    assert 0 < theirs.sum() < mask.sum()
    assert rk.rejection_mask(new, old, mask=mask, level=level, band=band).equal(theirs.bool())
    weights = rk.importance_weights(new, old, mask=mask, level=level, band=band)
    assert ((weights.reshape(len(mask), -1) > 0) * mask).equal(theirs)


def test_the_veto_is_a_limit_on_the_largest_k2(sampled):
    new, old, mask = sampled
    reach = (mask * (new - old)).abs().amax(1).mean()
    theirs, _ = verl.compute_rollout_rejection_mask(
        new - old, mask, "token_k1,seq_max_k2", f"0.9_1.2,{reach**2 / 2}"
    )
    limits = {"band": (1 / 1.2, 1 / 0.9), "veto": ((-reach).exp(), reach.exp())}
    ours = rk.rejection_mask(new, old, mask=mask, **limits)
    assert ours.equal(theirs.bool())
    assert 0 < ours.sum() < rk.rejection_mask(new, old, mask=mask, band=limits["band"]).sum()


def test_mismatch(sampled):
    new, old, mask = sampled
    ours, theirs = rk.mismatch(new, old, mask=mask), verl.compute_offpolicy_metrics(new, old, mask)
    _, of_weights = verl.compute_rollout_correction_weights(new - old, mask, "token", 1e9)
    expected = {
        "kl": theirs["kl"],
        "k3": theirs["k3_kl"],
        "chi2_token": theirs["chi2_token"],
        "chi2_sequence": theirs["chi2_seq"] * len(mask) / mask.any(1).sum().item(),
        "effective_sample_size": of_weights["rollout_is_eff_sample_size"],
        "correlation": pearson_correlation_coefficient(new.exp(), old.exp(), mask.bool()),
    }
    assert {name: ours[name] for name in expected} == pytest.approx(expected, 1e-4)
