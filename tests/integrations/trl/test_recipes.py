"""The manual's recipes against TRL's own functions and trainers."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import trl
from datasets import Dataset
from trl.experimental.cpo import CPOTrainer
from trl.experimental.server_distillation import server_distillation_trainer as server
from trl.kernels import ChunkedLogProbFunction
from trl.trainer.distillation_trainer import _chunked_divergence_loss

import rlhf_kernels as rk
from tests.support.recipes import assert_same_with_gradients, run_recipes
from tests.support.trl_models import QUIET


@pytest.fixture(scope="module")
def r():
    return run_recipes()


def test_a_top_p_sampler(r):
    log_probs, entropy, *_ = ChunkedLogProbFunction.apply(
        r.hidden[r.mask],
        r.weight,
        None,
        r.tokens[r.mask],
        *(0.8, 256, None, 1.0, ("entropy",)),
        r.support[r.mask],
        *(None, None),
    )
    assert_same_with_gradients(r.kept.log_probs[r.mask], log_probs, r)
    assert_same_with_gradients(r.kept.entropy[r.mask], entropy, r)


@pytest.mark.parametrize(("name", "beta"), [("forward_kl", 0), ("gkd", 0.3), ("reverse_kl", 1)])
def test_the_whole_vocabulary(r, name, beta):
    states, weights = (r.hidden, r.teacher.hidden), (r.weight, r.teacher.weight)
    theirs, _, _ = _chunked_divergence_loss(*states, *weights, r.mask, beta)
    assert_same_with_gradients(getattr(r, name), theirs, r)


@pytest.mark.parametrize(("name", "beta"), [("top_kl", 0), ("top_jsd", 0.3)])
def test_top_k(r, name, beta):
    is_listed = r.top_ids >= 0
    listed = (r.hidden @ r.weight.T).log_softmax(-1).gather(-1, r.top_ids.clamp(min=0))
    student, counts = server._add_tail_bucket(listed.where(is_listed, -torch.inf), is_listed)
    teacher, _ = server._add_tail_bucket(r.top, is_listed)
    theirs = server._jsd_divergence(student, teacher, beta, counts).sum(-1) * r.mask
    assert_same_with_gradients(getattr(r, name), theirs, r)


def padded(rows):
    return torch.as_tensor(rows.to_padded()[0]).float()


def trainer_of(kind, model_path, folder, rows, reward_funcs=None, **settings):
    config = getattr(trl, f"{kind}Config")(output_dir=str(folder), **QUIET | settings)
    options = {"reward_funcs": reward_funcs} if reward_funcs else {}
    data = Dataset.from_dict({name: [value] * 32 for name, value in rows.items()})
    return getattr(trl, f"{kind}Trainer")(
        model=str(model_path), args=config, train_dataset=data, **options
    )


class Scores(torch.nn.Module):
    """A model that gives these log-probs, whatever it reads."""

    def __init__(self, log_probs):
        super().__init__()
        self.log_probs = log_probs

    def forward(self, **_):
        others = ("entropy", "mean_logits", "log_sum_sq_probs")
        zeros = dict.fromkeys(others, torch.zeros_like(self.log_probs))
        return SimpleNamespace(log_probs=self.log_probs, is_top1=self.log_probs > 0, **zeros)


def with_prompts(r):
    """A trainer's inputs, with a prompt of one token before each response."""
    mask = torch.nn.functional.pad(r.new.to_padded()[1].long(), (1, 0))
    return {"input_ids": 2 * mask, "attention_mask": mask, "completion_mask": mask}


@pytest.mark.parametrize(
    ("name", "settings"),
    [("two_sided", {"delta": 1.25}), ("off_policy", {"off_policy_mask_threshold": 0.02})],
)
def test_grpo_losses(r, model_path, tmp_path, name, settings):
    rewards = [lambda completions, **_: [0.0] * len(completions)]
    trainer = trainer_of("GRPO", model_path, tmp_path, {"prompt": "solve"}, rewards, **settings)
    trainer.model.eval()
    mask = r.new.to_padded()[1].long()
    scores = padded(r.new), torch.zeros(mask.shape), None
    trainer._get_per_token_logps_and_entropies = lambda *_, **__: scores
    inputs = dict.fromkeys(["prompt_ids", "prompt_mask"], mask[:, :1])
    inputs |= dict.fromkeys(["completion_ids", "completion_mask"], mask)
    inputs |= {"advantages": torch.tensor(r.grpo).float(), "num_items_in_batch": mask.sum()}
    inputs |= {"old_per_token_logps": padded(r.old), "sampling_per_token_logps": padded(r.rollout)}
    theirs = trainer.compute_loss(trainer.model, inputs)

    ours = r.two_sided if name == "two_sided" else r.off_policy.loss
    assert abs(ours - rk.policy_loss(r.new, r.old, r.grpo).loss) > 1e-5
    assert_same_with_gradients(1000 * ours, 1000 * theirs.to(ours), r, r.leaf)


def test_several_rewards_some_missing(r, model_path, tmp_path):
    def reward(column):
        return lambda **_: [None if np.isnan(x) else x for x in column]

    settings = {"per_device_train_batch_size": 256, "max_completion_length": 1, "max_steps": 1}
    settings |= {"num_generations": 8, "reward_weights": [1.0, 0.5]}
    functions = list(map(reward, r.terms.T))
    trainer = trainer_of("GRPO", model_path, tmp_path, {"prompt": "solve"}, functions, **settings)
    trainer.train()
    assert np.isnan(r.total).any()
    np.testing.assert_allclose(r.weighted, list(trainer._logs["advantages"]), atol=1e-5)


@pytest.mark.parametrize(("name", "loss_type"), [("dpo", "sigmoid"), ("ipo", "ipo")])
def test_dpo_and_ipo(r, model_path, tmp_path, name, loss_type):
    rows = dict.fromkeys(["prompt", "chosen", "rejected"], "solve ")
    trainer = trainer_of("DPO", model_path, tmp_path, rows, loss_type=[loss_type], beta=0.1)
    trainer.precompute_ref_logps = True
    order = np.r_[0:256:2, 1:256:2]  # all chosen responses, then all rejected ones
    inputs = {name: x[order] for name, x in with_prompts(r).items()}
    ref = padded(r.ref).sum(1)
    inputs |= {"ref_chosen_logps": ref[0::2], "ref_rejected_logps": ref[1::2]}
    theirs = trainer.compute_loss(Scores(padded(r.new)[order]), inputs)
    assert_same_with_gradients(256 * getattr(r, name), 256 * theirs.to(r.leaf), r, r.leaf)


def test_kto(r, model_path, tmp_path):
    rows = {"prompt": "solve ", "completion": "solve", "label": True}
    trainer = trainer_of("KTO", model_path, tmp_path, rows, beta=0.1)
    trainer.precompute_ref_logps = True
    new, ref = padded(r.new), padded(r.ref).sum(1)
    trainer._compute_kl_logps = lambda *_: new.sum(1).roll(1)
    inputs = {"label": torch.tensor(r.passed), "ref_logps": ref, "ref_KL_logps": ref.roll(1)}
    theirs = trainer.compute_loss(Scores(new), with_prompts(r) | inputs)
    assert_same_with_gradients(256 * r.kto, 256 * theirs.to(r.leaf), r, r.leaf)


def cpo_loss(r, loss_type, smoothing):
    settings = {"loss_type": loss_type, "label_smoothing": smoothing, "simpo_gamma": 0.5}
    trainer = SimpleNamespace(**settings, alpha=0, beta=2, accelerator=r.leaf)  # for its device
    means = r.new.to_padded()[0].sum(1) / torch.tensor(r.lengths)
    return CPOTrainer.cpo_loss(trainer, means[0::2], means[1::2])[0].mean()


def test_simpo(r):
    assert_same_with_gradients(256 * r.simpo, 256 * cpo_loss(r, "simpo", 0), r, r.leaf)


@pytest.mark.parametrize(("loss_type", "margin"), [("sigmoid", 0), ("simpo", 0.5)])
def test_smoothing(r, loss_type, margin):
    scores = r.likelihood[0::2] - margin, r.likelihood[1::2]
    ours = rk.bradley_terry_loss(*scores, smoothing=0.2).loss
    assert_same_with_gradients(256 * ours, 256 * cpo_loss(r, loss_type, 0.2), r, r.leaf)
