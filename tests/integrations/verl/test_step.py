"""A whole step of verl's real trainer class, with and without the adapter."""

import copy
import logging
import pickle

import numpy as np
import pytest
import torch
from tensordict import TensorDict, TensorDictBase
from verl.trainer.ppo import core_algos, rollout_corr_helper
from verl.trainer.ppo.v1 import trainer_base

import rlhf_kernels as rk
from rlhf_kernels.integrations import verl as adapter
from rlhf_kernels.integrations.verl._unpadded import Unpadded
from tests.support.verl_agreement import check_outcome
from tests.support.verl_cases import ESTIMATORS
from tests.support.verl_trainer import configuration, rollouts, step

pytestmark = pytest.mark.usefixtures("adapters")

LENGTHS = np.random.default_rng(0).integers(1, 70, 16).tolist()
CORRECTION = "algorithm.rollout_correction."
WEIGHTS = f"{CORRECTION}rollout_is=token", f"{CORRECTION}rollout_is_threshold=1.02"
REJECTION = (
    f"{CORRECTION}rollout_rs='token_k3,seq_mean_k1'",
    f"{CORRECTION}rollout_rs_threshold='0.0005,1.004'",
)
PF_PPO = "algorithm.use_pf_ppo=true"
CASES = {
    **{name: (name,) for name in ESTIMATORS if name != "remax"},  # which the v1 trainer lacks
    "dr_grpo": ("grpo", "algorithm.norm_adv_by_std_in_grpo=false"),
    "grpo with k3": ("grpo", "algorithm.use_kl_in_reward=true", "algorithm.kl_penalty=k3"),
    "grpo, corrected": ("grpo", *WEIGHTS, *REJECTION),
    "gae, corrected": ("gae", "algorithm.lam=0.9", *WEIGHTS, *REJECTION),
    "bypass": ("grpo", f"{CORRECTION}bypass_mode=true"),
    "by the width": ("grpo", "actor_rollout_ref.actor.loss_agg_mode=seq-mean-token-sum-norm"),
}


@pytest.fixture
def paddings(monkeypatch):
    """Notes each column that is padded, by torch or by us."""
    calls = []

    def spy(real):
        return lambda *args, **kwargs: calls.append(args) or real(*args, **kwargs)

    for owner, name in [(torch.nested, "to_padded_tensor"), (rk.Ragged, "to_padded")]:
        monkeypatch.setattr(owner, name, spy(getattr(owner, name)))
    return calls


def compare(rows, config, before_ours=lambda: None):
    theirs = step(rows, config)
    adapter.install()
    before_ours()
    ours = step(rows, config)
    check_outcome(ours, theirs, tolerance=1e-4)
    return ours, theirs


@pytest.mark.parametrize("case", CASES)
def test_an_agentic_step_is_verls_and_pads_nothing(case, paddings, caplog):
    rows = rollouts(LENGTHS, turn=5, split=True)
    ours, _ = compare(rows, configuration(*CASES[case]), paddings.clear)
    assert len(ours.rows) == 32  # with verl's rows of padding
    assert "left " not in caplog.text
    assert not paddings
    if "corrected" in case:
        assert 0.1 < ours.metrics["rollout_corr/rollout_rs_masked_fraction"] < 0.9


@pytest.mark.parametrize("estimator", ["grpo", "gae"])
@pytest.mark.parametrize("lengths", [LENGTHS, [7] * 16, [0, *LENGTHS[1:]]], ids=str)
def test_a_step_of_single_turns_is_verls_and_pads_nothing(estimator, lengths, paddings, caplog):
    compare(rollouts(lengths), configuration(estimator), paddings.clear)
    assert "left " not in caplog.text
    assert not paddings


@pytest.mark.parametrize("estimator", ["grpo", "gae"])
@pytest.mark.parametrize("column", ["rm_scores", "rollout_log_probs"])
def test_a_call_that_is_handed_back_gets_padded_columns(estimator, column, caplog):
    rows = rollouts(LENGTHS, turn=5)
    rows["prompt-0_3_0"][column][0] = torch.nan
    compare(rows, configuration(estimator, *WEIGHTS))
    assert "is left to verl" in caplog.text


@pytest.mark.parametrize(
    "settings",
    [("grpo_passk",), ("gae", PF_PPO), ("gae", PF_PPO, f"{CORRECTION}bypass_mode=true")],
)
def test_verls_other_estimators_work(settings):
    torch.manual_seed(0)
    compare(rollouts(LENGTHS, turn=5), configuration(*settings), lambda: torch.manual_seed(0))


def test_responses_of_one_token_work():
    compare(rollouts([1] * 16), configuration("gae"))


def test_a_users_estimator_gets_real_tensors(monkeypatch):
    seen = []

    def mine(token_level_rewards, response_mask, **others):
        seen.extend([type(token_level_rewards), type(response_mask)])
        returns = rk.discounted_returns(token_level_rewards, mask=response_mask)
        return returns, returns

    monkeypatch.setitem(core_algos.ADV_ESTIMATOR_REGISTRY, "mine", mine)
    compare(rollouts(LENGTHS), configuration("mine"))
    assert seen == [torch.Tensor] * 4


def test_an_error_in_a_stage_is_raised_once():
    updates = []

    def update(self, **arguments):
        updates.append(arguments)

    adapter.install()
    config = configuration("gae", f"{CORRECTION}rollout_is=typo")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(core_algos.FixedKLController, "update", update)
        with pytest.raises(ValueError, match="Invalid rollout_is: typo"):
            step(rollouts(LENGTHS), config)
    assert len(updates) == 1


def test_an_edit_made_while_the_adapter_is_active_holds(monkeypatch, caplog):
    adapter.install()
    monkeypatch.setattr(rollout_corr_helper, "SAFETY_BOUND", 0.001)
    monkeypatch.setattr(trainer_base, "compute_data_metrics", lambda batch, use_critic: {"mine": 1})
    rows, config = rollouts(LENGTHS), configuration("grpo", *WEIGHTS)
    ours = [step(rows, config) for _ in range(2)][-1]
    adapter.uninstall()
    check_outcome(ours, step(rows, config), tolerance=1e-4)
    assert ours.metrics["rollout_corr/rollout_is_max"] == pytest.approx(1.001)
    lines = [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]
    assert [line.split()[0] for line in lines if "left alone" in line] == [
        "_compute_advantage",
        "compute_rollout_correction_and_rejection_mask",
        "compute_offpolicy_metrics",
        "_compute_metrics",
    ]


def test_an_edit_to_a_helpers_default_holds(monkeypatch, caplog):
    monkeypatch.setattr(core_algos.verl_F.masked_whiten, "__defaults__", (False,))
    ours, _ = compare(rollouts(LENGTHS), configuration("gae"))
    assert abs(ours.metrics["critic/advantages/mean"]) > 0.01
    assert "compute_gae_advantage_return is left alone: it uses masked_whiten" in caplog.text


def test_a_later_patch_of_an_inherited_method_holds(monkeypatch):
    adapter.install()
    with monkeypatch.context() as patch:
        patch.setattr(TensorDictBase, "to_padded_tensor", lambda self: "mine")
        assert TensorDict({}, 2).to_padded_tensor() == "mine"


def test_the_comparison_can_fail():
    outcome = step(rollouts(LENGTHS), configuration("grpo"))
    reordered = outcome._replace(rows=dict(reversed(outcome.rows.items())))
    logged = outcome._replace(metrics=outcome.metrics | {"actor/entropy": 0.0})
    stored = copy.deepcopy(outcome)
    stored.rows["prompt-0_0_0"]["advantages"][0] += 0.01
    for other in (reordered, logged, stored):
        with pytest.raises(AssertionError):
            check_outcome(other, outcome, tolerance=1e-4)


def test_outside_a_stage_padding_is_torchs():
    adapter.install()
    rows = torch.nested.as_nested_tensor([torch.ones(2), torch.ones(1)], layout=torch.jagged)
    assert type(TensorDict({"x": rows}, 2).to_padded_tensor()["x"]) is torch.Tensor


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x + 1,
        lambda x: torch.cat([x, x]),
        lambda x: torch.add(torch.ones(4), other=x),
        lambda x: x[torch.tensor([False, True])].clone(),
        lambda x: x[torch.tensor([1, 0])],
        lambda x: torch.tensor(x.numpy()),
        lambda x: pickle.loads(pickle.dumps(x)),
        lambda x: (x.mul_(2), x[torch.tensor([True, True])])[1],
        lambda x: (x[torch.tensor([True, True])].zero_(), x.clone())[1],
    ],
)
def test_an_unpadded_column_acts_as_the_padded_one(use):
    rows = rk.Ragged(torch.tensor([1.0, 2, 3, 4]), [0, 3, 4])
    expected = use(torch.tensor([[1.0, 2, 3, 0], [4, 0, 0, 0]]))
    torch.testing.assert_close(use(Unpadded(rows, 4)), expected)
    assert rows.tolist() == [[1, 2, 3], [4]]
