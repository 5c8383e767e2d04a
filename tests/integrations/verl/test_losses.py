"""Our losses and their gradients against verl's, with the options of docs/conventions.md."""

import pytest
import torch
from verl.trainer.ppo import core_algos
from verl.workers.config import ActorConfig

import rlhf_kernels as rk

OBJECTIVES = {
    "vanilla": rk.PPOClip(0.2, 0.28, dual=3.0),
    "gspo": rk.GSPO(0.2, 0.28),
    "cispo": rk.CISPO(0.2, 0.28),
    "dppo_tv": rk.DPPO(0.2, 0.28, cap=3.0),
    "sapo": rk.SAPO(1.0, 1.05),
}
MODES = (
    "token-mean",
    "token-sum",
    "seq-mean-token-mean",
    "seq-mean-token-sum",
    "seq-mean-token-sum-norm",
)


def actor_config():
    return ActorConfig(
        strategy="fsdp",
        rollout_n=1,
        ppo_micro_batch_size_per_gpu=1,
        clip_ratio_low=0.2,
        clip_ratio_high=0.28,
    )


def reduction(mode, mask):
    responses = int(mask.any(dim=1).sum())
    return {
        "token-mean": {"reduction": "token_mean"},
        "token-sum": {"reduction": "token_mean", "denominator": 1},
        "seq-mean-token-mean": {"reduction": "sequence_mean"},
        "seq-mean-token-sum": {"reduction": "token_mean", "denominator": responses},
        "seq-mean-token-sum-norm": {
            "reduction": "token_mean",
            "denominator": responses * mask.shape[1],
        },
    }[mode]


def assert_same_loss(ours, theirs, leaf):
    (expected,) = torch.autograd.grad(theirs, leaf)
    (gradient,) = torch.autograd.grad(ours.loss, leaf)
    # verl counts tokens in float32.
    tolerance = 2e-5 if leaf.dtype == torch.float32 else 2e-7
    scale = expected.abs().max().item()
    assert scale > 0
    torch.testing.assert_close(ours.loss, theirs, rtol=tolerance, atol=tolerance * scale)
    for each in (gradient, ours.grad):
        torch.testing.assert_close(each, expected, rtol=tolerance, atol=tolerance * scale / 10)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "mode"),
    [(name, mode) for name in ("vanilla", "gspo", "cispo", "dppo_tv") for mode in MODES]
    + [("sapo", "seq-mean-token-mean")],  # verl's SAPO ignores the mode
)
def test_policy_loss(batch, name, mode, weighted):
    leaf, old = batch["log_probs"].requires_grad_(), batch["old_log_probs"]
    mask, advantages = batch["response_mask"], batch["values"] - batch["values"].mean()
    weights = (old - batch["ref_log_prob"]).exp().clamp(max=2) if weighted else None
    theirs, metrics = core_algos.get_policy_loss_fn(name)(
        old, leaf, advantages, mask, mode, actor_config(), weights
    )
    options = {"objective": OBJECTIVES[name], "weights": weights, **reduction(mode, mask)}
    ours = rk.policy_loss(leaf, old, advantages, mask=mask, **options)
    assert_same_loss(ours, theirs, leaf)
    clipped = metrics["actor/pg_clipfrac"] + metrics["actor/pg_clipfrac_lower"]
    assert ours.metrics["clip_fraction"] == pytest.approx(clipped, abs=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
def test_gmpo(batch, weighted):
    leaf, old = batch["log_probs"].requires_grad_(), batch["old_log_probs"]
    mask = batch["response_mask"]
    # verl takes one advantage and one weight per response, and counts empty responses too.
    advantages = torch.arange(len(mask), dtype=leaf.dtype).sin()[:, None]
    weights = advantages.cos() + 0.5 if weighted else None
    theirs, metrics = core_algos.get_policy_loss_fn("geo_mean")(
        old, leaf, advantages * mask, mask, config=actor_config(), rollout_is_weights=weights
    )
    options = {"objective": rk.GMPO(0.2, 0.28), "weights": weights, "denominator": len(mask)}
    ours = rk.policy_loss(leaf, old, advantages, mask=mask, **options)
    assert_same_loss(ours, theirs, leaf)
    # verl also counts log-ratios that are out of range on the side that it does not clip.
    outside = metrics["actor/pg_clipfrac"] + metrics["actor/pg_clipfrac_lower"]
    assert 0 < ours.metrics["clip_fraction"] < outside


@pytest.mark.parametrize("estimator", ["k1", "k2", "k3", "abs"])
def test_policy_loss_with_a_kl_term(batch, estimator):
    leaf, old = batch["log_probs"].requires_grad_(), batch["old_log_probs"]
    mask, advantages = batch["response_mask"], batch["values"]
    ref = batch["ref_log_prob"].clamp(leaf.detach() - 2, leaf.detach() + 2)  # below verl's clamp
    theirs, _ = core_algos.compute_policy_loss_vanilla(
        old, leaf, advantages, mask, config=actor_config()
    )
    kl = core_algos.agg_loss(core_algos.kl_penalty(leaf, ref, estimator), mask, "token-mean")
    options = {"ref_log_probs": ref, "beta": 0.3, "estimator": estimator}
    ours = rk.policy_loss(
        leaf, old, advantages, mask=mask, objective=OBJECTIVES["vanilla"], **options
    )
    assert_same_loss(ours, theirs + 0.3 * kl, leaf)
    assert ours.metrics["kl"] == pytest.approx(kl.item(), rel=1e-4)


@pytest.mark.parametrize("mode", MODES)
def test_value_loss(batch, mode):
    old, mask = batch["values"], batch["response_mask"]
    leaf = (old + batch["log_probs"] - batch["old_log_probs"]).requires_grad_()
    returns = old + batch["ref_log_prob"].sin()
    theirs, clipped = core_algos.compute_value_loss(leaf, returns, old, mask, 0.1, mode)
    ours = rk.value_loss(leaf, old, returns, mask=mask, clip=0.1, **reduction(mode, mask))
    assert_same_loss(ours, theirs, leaf)
    assert ours.metrics["clip_fraction"] == pytest.approx(clipped.item(), abs=1e-6)
