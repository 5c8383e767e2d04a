"""The adapter, and the rows of docs/conventions.md, against the installed OpenRLHF."""

import asyncio
import importlib.metadata
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest
import torch
from omegaconf import OmegaConf

import rlhf_kernels as rk
from rlhf_kernels._bench import agreement
from rlhf_kernels.integrations import openrlhf as adapter
from tests.support import openrlhf_steps
from tests.support.snippets import snippets
from tests.support.trainer_batches import ROOT, generated

pytestmark = pytest.mark.usefixtures("adapters")

MODULE = openrlhf_steps.experience_maker()
Maker, losses = MODULE.RemoteExperienceMaker, importlib.import_module("openrlhf.models.loss")
LOOPS = "get_cumulative_returns", "get_advantages_and_returns"
GROUP, BETA, LAM = 4, 0.1, 0.9
GROUP_OPTIONS = {
    "group_norm": {"eps": 1e-9},
    "rloo": {"baseline": "leave_one_out"},
    "dr_grpo": {"scale": "none"},
    "reinforce_baseline": {"scale": "none"},
}
ESTIMATORS = ["gae", "reinforce", *GROUP_OPTIONS]


@pytest.fixture
def data():
    """With holes and without empty rows. As in OpenRLHF, the masked tokens have a KL too."""
    tensors, _ = generated(0)
    mask = tensors["response_mask"].bool()
    mask[~mask.any(1), 1] = True
    old, ref = tensors["old_log_probs"], tensors["ref_log_prob"]
    return SimpleNamespace(
        mask=mask,
        old=old,
        ref=torch.minimum(ref, old + 9),  # a k1 below -10 differs
        new=tensors["log_probs"],
        values=tensors["values"],
        rewards=tensors["reward_baselines"],
    )


def advantages_and_returns(data, estimator, gamma, micro_batch=8, kl="k1"):
    """OpenRLHF's whole way from the rewards."""
    advantage = {"estimator": estimator, "gamma": gamma, "lambd": LAM, "no_std_norm": False}
    args = {
        "algo": {"advantage": advantage},
        "rollout": {"n_samples_per_prompt": GROUP},
        "reward": {"clip_range": [-10, 10]},
    }
    strategy = SimpleNamespace(args=OmegaConf.create(args))
    maker = Maker(None, None, None, None, SimpleNamespace(value=BETA), strategy, None)
    kl = MODULE.compute_approx_kl(data.old, data.ref, kl_estimator=kl)
    experiences = [
        MODULE.Experience(
            index=rows.tolist(),
            rewards=data.rewards[rows],
            kl=kl[rows],
            values=data.values[rows],
            action_mask=data.mask[rows],
        )
        for rows in torch.arange(len(kl)).split(micro_batch)
    ]
    done = maker.compute_advantages_and_returns(experiences)
    return [torch.cat([getattr(x, name) for x in done]) for name in ("advantages", "returns")]


@pytest.mark.parametrize("micro_batch", [1, 8])
@pytest.mark.parametrize("estimator", [*ESTIMATORS, "flash_reinforce"])
def test_the_adapter_gives_its_numbers_at_every_position(data, estimator, micro_batch, caplog):
    theirs = advantages_and_returns(data, estimator, 0.97, micro_batch)
    adapter.install()
    torch.testing.assert_close(advantages_and_returns(data, estimator, 0.97, micro_batch), theirs)
    assert "left " not in caplog.text


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize(
    "changes",
    [
        {"action_mask": lambda mask: None},
        {"action_mask": lambda mask: mask * 0.5},
        {"action_mask": torch.Tensor.long},
        {"rewards": torch.Tensor.double, "values": torch.Tensor.double},
        {"rewards": torch.Tensor.bfloat16},
        {"values": torch.Tensor.bfloat16, "gamma": lambda gamma: 1.0},
        {"values": torch.Tensor.double},
        {"values": torch.Tensor.requires_grad_, "rewards": torch.Tensor.requires_grad_},
        {"rewards": lambda x: x.index_fill(1, torch.tensor([7]), torch.nan)},
        {"gamma": lambda gamma: 1.01},
        {"lambd": lambda lambd: 1.01},
        {"values": lambda x: x[:1], "action_mask": lambda mask: None},
        dict.fromkeys(["values", "rewards", "action_mask"], lambda x: x[:, :1]),
        dict.fromkeys(["values", "rewards", "action_mask"], lambda x: x.to("meta")),
    ],
)
def test_other_inputs_give_its_numbers_and_types(data, loop, changes):
    arguments = {"rewards": data.new, "action_mask": data.mask, "gamma": 0.97}
    if loop == "get_advantages_and_returns":
        arguments |= {"values": data.values, "lambd": LAM}
    arguments = {name: changes.get(name, lambda x: x)(x) for name, x in arguments.items()}
    theirs = getattr(Maker, loop)(None, **arguments)
    adapter.install()
    ours = getattr(Maker, loop)(None, **arguments)
    torch.testing.assert_close(ours, theirs, equal_nan=True)
    assert not ours[0].requires_grad


def test_a_fault_in_a_replacement_is_seen(data, monkeypatch):
    monkeypatch.setattr(rk, "discounted_returns", lambda rewards: rewards)
    adapter.install()
    with pytest.raises(TypeError, match="unexpected keyword argument 'gamma'"):
        Maker.get_cumulative_returns(None, data.new, data.mask, 1.0)


def test_install_is_undone():
    before = dict(vars(Maker))
    adapter.install()
    adapter.install()
    assert {name for name in before if vars(Maker)[name] is not before[name]} == set(LOOPS)
    adapter.uninstall()
    assert vars(Maker) == before


def test_a_checkout_without_package_metadata_is_patched(monkeypatch, caplog):
    monkeypatch.setattr(importlib.metadata.Distribution, "discover", lambda **query: iter(()))
    before = Maker.get_cumulative_returns
    adapter.install()
    assert Maker.get_cumulative_returns is not before
    assert caplog.messages[0].endswith("is active in openrlhf")


def test_an_edited_loop_is_left_alone(monkeypatch, caplog):
    monkeypatch.setattr(Maker, LOOPS[0], lambda self, rewards, action_mask, gamma: "mine")
    adapter.install()
    assert Maker.get_cumulative_returns(None, torch.ones(1, 3), None, 1.0) == "mine"
    assert caplog.text.count("is left alone") == caplog.text.count(LOOPS[0]) == 1


def test_rays_setup_hook_installs_it_without_importing_the_trainer(tmp_path):
    code = """
import sys
from ray._private.runtime_env.setup_hook import load_and_execute_setup_hook
assert load_and_execute_setup_hook("rlhf_kernels.integrations.openrlhf.install") is None
assert not {"openrlhf", "torch"} & set(sys.modules)
import openrlhf.trainer.ppo_utils.experience_maker
"""
    # An empty module shows that the adapter meets it as it loads. The real one takes seconds.
    (folder := tmp_path / "openrlhf/trainer/ppo_utils").mkdir(parents=True)
    (folder / "experience_maker.py").touch()
    (tmp_path / "openrlhf/__init__.py").touch()
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "get_cumulative_returns is left alone" in done.stderr


class Characters:
    """A tokenizer with a token for each character."""

    def __call__(self, text, **options):
        return {"input_ids": torch.tensor([list(map(ord, text))])}

    def decode(self, ids, **options):
        return "".join(map(chr, ids))


@pytest.mark.parametrize("max_length", [500, 130], ids=["whole prompt", "truncated prompt"])
@pytest.mark.parametrize(
    ("response", "reward"), [("<think>a</think><answer>6</answer></s>", 1.1), ("No idea.</s>", 0)]
)
def test_its_executor_loads_and_calls_the_manuals_reward(tmp_path, response, reward, max_length):
    (code,) = snippets(ROOT / "docs" / "openrlhf.md")
    (tmp_path / "my_reward.py").write_text(code)
    agents = importlib.import_module("openrlhf.utils.agent")
    executor = agents.SingleTurnAgentExecutor(str(tmp_path / "my_reward.py"))
    generated = SimpleNamespace(token_ids=list(map(ord, response)), finish_reason="stop")
    engine = SimpleNamespace(generate=AsyncMock(return_value=SimpleNamespace(outputs=[generated])))
    prompt = "Solve 2x = 12, and reply like this: <answer>6</answer> "
    sampling = SimpleNamespace(max_tokens=100, logprobs=None)
    output = asyncio.run(executor.execute(prompt, "6", sampling, max_length, Characters(), engine))
    assert output["reward"].item() == pytest.approx(reward)
    assert output["scores"].item() == int(reward)
    assert output["extra_logs"]["prompt_not_found"].item() == 0


@pytest.mark.parametrize("loop", LOOPS)
def test_the_benchmark_compares_both_sides(loop):
    calls = openrlhf_steps.loop(loop, 2, 700)
    assert calls["ours"].func.__func__.__wrapped__ is calls["OpenRLHF"].func.__func__
    agreement.check(calls["OpenRLHF"](), calls["ours"]())


@pytest.mark.parametrize("kl", ["k1", "k2", "k3"])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_recipes_give_its_advantages(data, estimator, kl):
    mask, rewards, gamma = data.mask, data.rewards, 1.0
    if estimator in GROUP_OPTIONS:
        rewards = rk.group_advantages(rewards, GROUP, **GROUP_OPTIONS[estimator])
    else:
        gamma = 0.97
    shaped = rk.token_rewards(
        rewards, data.old, data.ref, beta=BETA, mask=mask, estimator=kl, max_kl=10
    ).rewards
    if estimator == "gae":
        advantages, returns = rk.gae(shaped, data.values * mask, gamma=gamma, lam=LAM)
    else:
        advantages = returns = rk.discounted_returns(shaped, gamma=gamma)
    if estimator in ("gae", "reinforce", "reinforce_baseline"):
        advantages = rk.whiten(advantages, mask=mask, ddof=0, eps=0)
    theirs = advantages_and_returns(data, estimator, gamma, kl=kl)
    torch.testing.assert_close([advantages[mask], returns[mask]], [x[mask] for x in theirs])


@pytest.mark.parametrize("kl", [0.01, 0.11, 5.0])
def test_the_proportional_controller_is_its_adaptive_one(kl):
    theirs = sys.modules["openrlhf.trainer.ppo_utils"].AdaptiveKLController(0.2, 0.1, 1000)
    theirs.update(kl, 64)
    ours = rk.ProportionalController(0.2, 0.1, horizon=1000)
    assert ours.update(kl, 64) == pytest.approx(theirs.value, rel=1e-12)


def check_loss(ours, theirs, first):
    expected = theirs.detach(), torch.autograd.grad(theirs, first)[0]
    torch.testing.assert_close((ours.loss.detach(), ours.grad), expected, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    ("options", "objective", "reduction"),
    [
        ({}, rk.PPOClip(0.2, 0.3), None),
        ({"dual_clip": 2.0}, rk.PPOClip(0.2, 0.3, dual=2), None),
        ({"token_level_loss": False}, rk.PPOClip(0.2, 0.3), "sequence_mean"),
        ({"policy_loss_type": "gspo"}, rk.GSPO(0.2, 0.3), None),
    ],
)
def test_policy_loss(data, options, objective, reduction):
    arguments = data.new.requires_grad_(), data.old
    theirs = losses.PolicyLoss(0.2, 0.3, **options)(*arguments, data.rewards[:, None], data.mask)
    ours = rk.policy_loss(
        *arguments, data.rewards, mask=data.mask, objective=objective, reduction=reduction
    )
    check_loss(ours, theirs[0], data.new)


@pytest.mark.parametrize("clip", [None, 0.5])
def test_value_loss(data, clip):
    arguments = data.new.requires_grad_(), data.old, data.values
    ours = rk.value_loss(*arguments, mask=data.mask, clip=clip)
    check_loss(ours, losses.ValueLoss(clip)(*arguments, data.mask), data.new)


def test_pairwise_loss(data):
    pair = data.rewards.requires_grad_(), data.values[:, 0]
    ours = rk.bradley_terry_loss(*pair, margin=0.5)
    check_loss(ours, losses.PairWiseLoss()(*pair, 0.5), data.rewards)
