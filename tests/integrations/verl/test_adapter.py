"""Installing and removing the adapter, what it leaves to verl, and where it differs."""

import importlib.metadata
import inspect

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf
from packaging.requirements import Requirement
from verl.trainer.ppo import core_algos, ray_trainer
from verl.trainer.ppo.reward import get_custom_reward_fn
from verl.trainer.ppo.v1 import trainer_base

import rlhf_kernels as rk
from rlhf_kernels.integrations import verl as adapter
from tests.support.trainer_batches import generated, read_examples
from tests.support.verl_cases import ESTIMATORS, changed
from tests.support.verl_run import proto, step
from tests.support.verl_steps import steps

LOGGER = "rlhf_kernels.integrations.verl"

pytestmark = pytest.mark.usefixtures("adapters")


def hooks():
    return {
        "legacy": ray_trainer.apply_kl_penalty,
        "v1": trainer_base.apply_kl_penalty,
        "gae attribute": core_algos.compute_gae_advantage_return,
        "grpo attribute": core_algos.compute_grpo_outcome_advantage,
        "kl_penalty": core_algos.kl_penalty,
        **core_algos.ADV_ESTIMATOR_REGISTRY,
    }


def with_and_without(batch, estimator, **options):
    theirs = step(proto(*batch), estimator, **options)
    adapter.install()
    return step(proto(*batch), estimator, **options), theirs


def one_group(scores, mask):
    tensors = {"token_level_scores": torch.tensor(scores), "response_mask": torch.tensor(mask)}
    return tensors, np.array(["a"] * len(scores), dtype=object)


def test_late_install_reaches_both_trainers_and_is_undone(caplog):
    before = hooks()
    adapter.install()
    adapter.install()
    replaced = {name for name, function in hooks().items() if function is not before[name]}
    assert replaced == {"legacy", "v1", "gae attribute", "grpo attribute", *ESTIMATORS}
    assert len([record for record in caplog.records if record.name == LOGGER]) == 1
    assert all(inspect.signature(hooks()[n]) == inspect.signature(before[n]) for n in replaced)
    adapter.uninstall()
    assert hooks() == before


@pytest.mark.parametrize("other", [lambda data, kl_ctrl, kl_penalty="kl", clip=None: 0, None])
def test_a_function_with_another_signature_or_a_missing_one_is_left_alone(
    monkeypatch, other, caplog
):
    monkeypatch.setattr(ray_trainer, "apply_kl_penalty", other)
    before = hooks()
    adapter.install()
    assert ray_trainer.apply_kl_penalty is other
    assert hooks() != before
    assert "apply_kl_penalty is left alone: its code is not" in caplog.text


@pytest.mark.parametrize("estimator", ["grpo", "rloo", "opo", "reinforce_plus_plus_baseline"])
@pytest.mark.parametrize("beta", [0.0, 0.1])
def test_a_score_on_an_excluded_token_counts(estimator, beta, caplog):
    tensors, uids = one_group([[0.0, 0.0, 5.0], [0.0, 1.0, 0.0]], [[1, 1, 0], [1, 1, 0]])
    tensors["old_log_probs"] = tensors["ref_log_prob"] = -torch.ones(2, 3)
    ours, theirs = with_and_without((tensors, uids), estimator, beta=beta)
    assert ours["token_level_rewards"][0, 2] == 5
    assert ours["advantages"][0, 0] > 0
    torch.testing.assert_close(ours["advantages"], theirs["advantages"])
    assert "left to verl" not in caplog.text


def test_gdpo_which_calls_grpo_is_unchanged():
    tensors, uids = generated(0)
    arguments = tensors["token_level_scores"], tensors["response_mask"], uids
    theirs = core_algos.compute_gdpo_outcome_advantage(*arguments)
    adapter.install()
    torch.testing.assert_close(core_algos.compute_gdpo_outcome_advantage(*arguments), theirs)


def test_equal_rewards_get_exactly_zero():
    ours, _ = with_and_without(one_group([[0.0, 0.35]] * 8, [[1, 1]] * 8), "grpo", penalty=None)
    assert not ours["advantages"].any()


def test_k3_of_a_tiny_difference_is_not_lost():
    tensors, uids = one_group([[0.0, 0.0]], [[1, 1]])
    tensors.update(old_log_probs=torch.zeros(1, 2), ref_log_prob=torch.full((1, 2), -1e-4))
    ours, _ = with_and_without((tensors, uids), "grpo", penalty="k3")
    assert ours["metrics"]["actor/reward_kl_penalty"] == pytest.approx(5e-9, rel=1e-3)


def test_nan_in_the_padding_is_not_read():
    tensors, uids = generated(0)
    clean = step(proto(tensors, uids), "gae")
    valid = tensors["response_mask"].bool()
    for name in ("old_log_probs", "ref_log_prob", "values"):
        tensors[name] = tensors[name].where(valid, torch.nan)
    ours, theirs = with_and_without((tensors, uids), "gae")
    assert theirs["advantages"].isnan().all()
    torch.testing.assert_close(ours["advantages"], clean["advantages"].where(valid, 0))


def test_bfloat16_values_are_read_in_place(caplog):
    batch = changed(0, values=torch.Tensor.bfloat16)
    ours, theirs = with_and_without(batch, "gae", gamma=1.0)  # else verl discounts in bfloat16
    torch.testing.assert_close(ours["returns"], theirs["returns"] * batch[0]["response_mask"])
    assert "left to verl" not in caplog.text


def spoiled(value):
    return lambda x: x.index_fill(1, torch.tensor([0]), value)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    "changes",
    [
        {"old_log_probs": spoiled(torch.nan)},
        {"token_level_scores": spoiled(torch.inf)},
        *({"response_mask": spoiled(entry)} for entry in (2, 256, 257, -255, 2**32 + 1)),
        {"response_mask": lambda mask: mask * 0.5},
        {"response_mask": torch.Tensor.double},
    ],
    ids=[
        "nan",
        "infinity",
        *(f"mask of {x}" for x in (2, 256, 257, -255, "2^32+1", 0.5)),
        "wider mask",
    ],
)
def test_what_we_cannot_reproduce_is_left_to_verl(estimator, changes, caplog):
    ours, theirs = with_and_without(changed(0, **changes), estimator)
    assert "apply_kl_penalty is left to verl" in caplog.text
    valid = ours["response_mask"] != 0
    # verl's vectorized GRPO takes the statistics in float32, whatever the rewards are.
    close = {"rtol": 1e-4, "atol": 1e-4} if estimator == "grpo_vectorized" else {}
    for name in ("advantages", "returns"):
        torch.testing.assert_close(ours[name][valid], theirs[name][valid], equal_nan=True, **close)
    assert ours["beta"] == pytest.approx(theirs["beta"], nan_ok=True)


@pytest.mark.parametrize("options", [{"gamma": 1.01}, {"beta": -0.1}])
def test_options_out_of_our_range_are_left_to_verl(options, caplog):
    ours, theirs = with_and_without(generated(0), "gae", **options)
    valid = ours["response_mask"].bool()
    torch.testing.assert_close(ours["advantages"][valid], theirs["advantages"][valid])
    assert "left to verl" in caplog.text


@pytest.mark.parametrize("error", [TypeError, ValueError])
def test_a_fault_in_a_replacement_is_seen(monkeypatch, error, caplog):
    def broken(*_, **__):
        raise error("our own fault")

    monkeypatch.setattr(rk, "to_tokens", broken)
    with pytest.raises(error, match="our own fault"):
        with_and_without(generated(0), "grpo")
    assert "left to verl" not in caplog.text


def test_new_defaults_of_a_replaced_function_hold(monkeypatch):
    original = core_algos.compute_grpo_outcome_advantage
    monkeypatch.setattr(original, "__defaults__", original.__defaults__)
    adapter.install()
    core_algos.compute_grpo_outcome_advantage.__defaults__ = (1e6, True, None)
    for trainer in ("v1", "legacy"):
        result = step(
            proto(*one_group([[0.0, 1.0], [0.0, 0.0]], [[1, 1]] * 2)),
            "grpo",
            penalty=None,
            trainer=trainer,
        )
        assert result["advantages"][0, 0] == pytest.approx(5e-7, rel=1e-3)


def test_the_installed_packages_are_ones_that_verl_allows():
    required = map(Requirement, importlib.metadata.requires("verl"))
    ranges = {x.name: x.specifier for x in required if x.marker is None}
    for name in ("tensordict", "transformers"):
        assert importlib.metadata.version(name) in ranges[name], "use `make test-trainers`"


def test_verl_raises_its_own_errors():
    adapter.install()
    with pytest.raises(NotImplementedError):
        step(proto(*generated(0)), "gae", penalty="full")
    with pytest.raises(ValueError, match="The sum of the mask is one"):
        step(proto(*one_group([[1.0, 0.0]], [[1, 0]])), "reinforce_plus_plus", penalty=None)


def test_a_gradient_is_kept():
    adapter.install()
    data = proto(*changed(0, old_log_probs=torch.Tensor.requires_grad_))
    data, _ = ray_trainer.apply_kl_penalty(data, core_algos.FixedKLController(0.1))
    assert data.batch["token_level_rewards"].requires_grad


@pytest.mark.parametrize("estimator", ["grpo", "rloo", "opo", "remax"])
def test_another_device_is_left_to_verl(estimator, caplog):
    adapter.install()
    tensors, uids = generated(0)
    data = proto({name: tensor.to("meta") for name, tensor in tensors.items()}, uids)
    assert step(data, estimator, penalty=None)["advantages"].is_meta
    assert "left to verl: a tensor is on meta" in caplog.text


@pytest.mark.parametrize("estimator", ["gae", "reinforce_plus_plus", "apply_kl_penalty"])
def test_another_device_reaches_the_code_of_verl_that_reads_a_value(estimator):
    adapter.install()
    tensors, uids = generated(0)
    data = proto({name: tensor.to("meta") for name, tensor in tensors.items()}, uids)
    with pytest.raises(RuntimeError, match="meta tensors") as error:
        step(data, estimator, penalty="kl" if estimator == "apply_kl_penalty" else None)
    assert any(entry.name in ("masked_var", "apply_kl_penalty") for entry in error.traceback)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_benchmark_steps_agree_and_leave_verl_alone(estimator, caplog):
    before, lengths = hooks(), np.arange(1, 17)
    results = {name: call() for name, call in steps(estimator, lengths, 20).items()}
    assert ("verl vectorized" in results) == (estimator in ("grpo", "rloo"))
    valid = torch.arange(20) < torch.tensor(lengths)[:, None]
    for result in results.values():
        for found, ours in zip(result, results["ours"], strict=True):
            assert torch.equal(found.mask.bool(), valid)
            torch.testing.assert_close(found.values.where(valid, 0), ours.values)
    assert hooks() == before
    assert "left to verl" not in caplog.text


def test_compute_score_is_loaded_and_called_as_verl_does():
    function = {
        "path": "pkg://rlhf_kernels.integrations.verl",
        "name": "compute_score",
        "reward_kwargs": {"format_weight": 0.25},
    }
    score = get_custom_reward_fn(OmegaConf.create({"reward": {"custom_reward_function": function}}))
    results = [
        score(
            data_source="math",
            solution_str=row["response"],
            ground_truth=row["ground_truth"],
            extra_info={},
            reward_router_address=None,
        )
        for row in read_examples("math.jsonl")
    ]
    totals = {key: sum(result[key] for result in results) for key in results[0]}
    unclosed = sum("</think>" not in row["response"] for row in read_examples("math.jsonl"))
    assert totals.pop("no_answer") == unclosed > 0
    assert totals == {"score": 34 + 94 / 4, "acc": 34, "format": 94, "bad_reference": 0}


def test_compute_score_options_and_bad_input():
    text = "2x=12</think><answer>six</answer>"
    result = adapter.compute_score(
        "math", text, 6, think_prefilled=True, equivalent=lambda *pair: pair == ("six", "6")
    )
    assert (result["score"], result["format"]) == (1, 1)
    result = adapter.compute_score("math", text, None)
    assert (result["score"], result["bad_reference"]) == (0, 1)
    with pytest.raises(ValueError, match="format_weight"):
        adapter.compute_score("math", text, 6, format_weight=float("nan"))
    with pytest.raises(TypeError, match="format_weight"):
        adapter.compute_score("math", text, 6, format_weight="0.1")


@pytest.mark.parametrize("kl", [0.01, 0.11, 5.0])
def test_the_proportional_controller_is_verls_adaptive_one(kl):
    theirs = core_algos.AdaptiveKLController(0.2, 0.1, 1000)
    theirs.update(kl, 64)
    ours = rk.ProportionalController(0.2, 0.1, horizon=1000)
    assert ours.update(kl, 64) == pytest.approx(theirs.value, rel=1e-12)
