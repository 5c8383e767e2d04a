"""The manual's recipes, and its table of KL gradients, against verl's functions."""

from types import SimpleNamespace

import pytest
import torch
from verl.trainer.distillation.fsdp.losses import compute_forward_kl_topk
from verl.trainer.ppo.core_algos import agg_loss, compute_policy_loss_vanilla, kl_penalty
from verl.utils.torch_functional import entropy_from_logits, get_response_mask
from verl.workers.config import ActorConfig

import rlhf_kernels as rk
from tests.support.recipes import assert_same_with_gradients, run_recipes


@pytest.fixture(scope="module")
def r():
    return run_recipes()


def clipped_loss(log_probs, advantages, mask):
    config = ActorConfig(strategy="fsdp", rollout_n=1, ppo_micro_batch_size_per_gpu=1)
    return compute_policy_loss_vanilla(
        log_probs.detach(), log_probs, advantages.detach(), mask, config=config
    )[0]


def test_on_policy_distillation(r):
    own, taught = (
        (x.hidden @ x.weight.T).log_softmax(-1).gather(-1, r.drawn[..., None])[..., 0]
        for x in (r.student, r.teacher)
    )
    theirs = clipped_loss(own, -kl_penalty(own, taught, "k1"), r.mask)
    assert_same_with_gradients(r.on_policy, theirs, r)


def test_an_entropy_bonus(r):
    logits = r.hidden @ r.weight.T
    own = logits.log_softmax(-1).gather(-1, r.drawn[..., None])[..., 0]
    clipped = clipped_loss(own, torch.tensor([[1], [-1], [0.5], [0]]), r.mask)
    bonus = 0.01 * agg_loss(entropy_from_logits(logits), r.mask, "token-mean")
    assert_same_with_gradients(r.with_bonus, clipped - bonus, r)
    assert_same_with_gradients(r.clipped - r.with_bonus, bonus, r)


def test_the_mask_of_what_was_generated(r):
    theirs = get_response_mask(torch.tensor(r.completions), r.STOP)
    assert r.generated.tolist() == theirs.bool().tolist()


def test_top_k_without_a_tail(r):
    def packed(x):
        return torch.nested.as_nested_tensor([x[r.mask]], layout=torch.jagged)

    settings = SimpleNamespace(distillation_loss=SimpleNamespace(log_prob_min_clamp=None))
    lists = packed(r.top.clamp(min=-200)), packed(r.top_ids.clamp(min=0))  # verl has no padding
    found = compute_forward_kl_topk((r.hidden @ r.weight.T)[r.mask][None], *lists, settings, "thd")
    assert_same_with_gradients(r.without_tail[r.mask], found["distillation_losses"][0], r)


@pytest.mark.parametrize(
    ("estimator", "use", "direction"),
    [
        ("k1", "loss", None),
        ("k3", "loss", -1),
        ("k2", "loss", 1),
        ("k1", "unbiased", 1),
        ("k3", "unbiased", 1),
        ("k1", "advantage", 1),
    ],
)
def test_which_kl_gives_which_gradient(estimator, use, direction):
    logits, ref_logits = torch.randn(2, 5, generator=torch.manual_seed(0), dtype=torch.float64) / 2
    logits.requires_grad_()
    log_p, log_q = logits.log_softmax(0)[:, None, None], ref_logits.log_softmax(0)[:, None, None]

    def ours(new, ref):
        if use == "advantage":
            return rk.policy_loss(new, new.detach(), ref - new.detach()).loss
        options = {"estimator": estimator, "unbiased_kl": use == "unbiased"}
        return rk.policy_loss(new, new.detach(), [0], ref_log_probs=ref, beta=1, **options).loss

    def verls(new, ref):
        kl = kl_penalty(new, ref, estimator + "+" * (use == "unbiased"))
        return clipped_loss(new, -kl, torch.ones(1, 1)) if use == "advantage" else kl.sum()

    exact = rk.exact_kl(*(logits, ref_logits)[::direction]) if direction else 0 * logits.sum()
    (expected,) = torch.autograd.grad(exact, logits)
    for loss in (ours, verls):
        mean = sum(p.detach().exp() * loss(p, q) for p, q in zip(log_p, log_q, strict=True))
        torch.testing.assert_close(
            torch.autograd.grad(mean, logits, retain_graph=True)[0], expected
        )
