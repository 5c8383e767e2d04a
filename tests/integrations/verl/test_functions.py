"""verl's metrics, corrections and loops over rows, each on awkward padded batches."""

import pickle

import numpy as np
import pytest
import torch
from ray import cloudpickle
from verl import DataProto
from verl.trainer.ppo import core_algos, metric_utils, rollout_corr_helper
from verl.utils import seqlen_balancing
from verl.utils.debug import metrics as debug
from verl.workers.utils import padding

from rlhf_kernels.integrations import verl as adapter
from tests.support.trainer_batches import generated
from tests.support.verl_agreement import check_metrics

CORRECT = "compute_rollout_correction_and_rejection_mask"
# Each rejects some of `sampled()`, and not all.
THRESHOLDS = {
    "token_k1": "0.8_1.3",
    "token_k2": 0.05,
    "token_k3": "0.05",
    "seq_sum_k1": "0.5_3",
    "seq_sum_k2": 1,
    "seq_sum_k3": 1,
    "seq_mean_k1": 1.05,
    "seq_mean_k2": 0.045,
    "seq_mean_k3": 0.045,
    "seq_max_k2": 0.2,
    "seq_max_k3": 0.2,
    "token_k1, seq_max_k2,token_k1": "1.5,0.3",
}


@pytest.fixture(scope="module")
def sides():
    """Each module's functions without the adapter, and with it."""
    modules = core_algos, metric_utils, rollout_corr_helper, seqlen_balancing, debug, padding
    originals = {module: dict(vars(module)) for module in modules}
    adapter.install()
    replacements = {module: dict(vars(module)) for module in modules}
    adapter.uninstall()
    return originals, replacements


@pytest.fixture
def both(sides, caplog):
    def call(module, name, *args, handed_back=False, **kwargs):
        caplog.set_level("DEBUG", "rlhf_kernels.integrations.verl")
        original, replacement = (side[module][name] for side in sides)
        assert original is not replacement
        ours = replacement(*args, **kwargs)
        assert ("left " in caplog.text) == handed_back, caplog.text
        return ours, original(*args, **kwargs)

    return call


def sampled(dtype=torch.float32, outlier=-25.0):
    tensors, _ = generated(0, dtype=dtype)
    trainer, mask = tensors["old_log_probs"], tensors["response_mask"]
    sampler = trainer + 0.3 * torch.randn(mask.shape, generator=torch.Generator().manual_seed(0))
    row, column = mask.nonzero()[5]
    trainer[row, column], sampler[row, column] = min(outlier, 0), min(-outlier, 0)
    return trainer, sampler, mask


def debug_batch(trainer, sampler, mask):
    names = "old_log_probs", "rollout_log_probs", "response_mask", "responses"
    return DataProto.from_dict(dict(zip(names, (trainer, sampler, mask, mask), strict=True)))


def check_correction(ours, verl):
    assert (ours[0] is None) == (verl[0] is None)
    if ours[0] is not None:
        torch.testing.assert_close(ours[0].batch, verl[0].batch, equal_nan=True)
    torch.testing.assert_close(ours[1], verl[1], rtol=0, atol=0)
    check_metrics(ours[2], verl[2], 1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("option", THRESHOLDS)
def test_rejection(both, option, dtype):
    options = {"rollout_rs": option, "rollout_rs_threshold": THRESHOLDS[option]}
    ours, verl = both(rollout_corr_helper, CORRECT, *sampled(dtype), **options)
    check_correction(ours, verl)
    assert 0 < ours[2]["rollout_corr/rollout_rs_masked_fraction"] < 1


@pytest.mark.parametrize("normalizes", [False, True])
@pytest.mark.parametrize("threshold", [1.2, "0.7_1.5", 0.9, None])
@pytest.mark.parametrize("level", ["token", "sequence"])
def test_weights(both, level, threshold, normalizes):
    check_correction(*both(rollout_corr_helper, CORRECT, *sampled(), level, threshold, normalizes))


@pytest.mark.parametrize(
    ("option", "threshold"), [("token_k1", 1.01), ("token_k2", 1e-4), ("token_k3", 1e-4)]
)
def test_tokens_within_rounding_of_a_bound_fall_on_verls_side(both, option, threshold):
    edges = torch.tensor([np.log(1.01), -np.log(1.01), 2e-4**0.5, 0.0141089]).float()
    trainer = edges[:, None] + torch.linspace(-2e-5, 2e-5, 40_001)
    batch = trainer, torch.zeros_like(trainer), torch.ones_like(trainer, dtype=torch.bool)
    options = "token", "0.5_1.01", False, option, threshold
    ours, verl = both(rollout_corr_helper, CORRECT, *batch, *options)
    assert torch.equal(ours[1], verl[1])
    assert torch.equal(*(side[0].batch["rollout_is_weights"] for side in (ours, verl)))


@pytest.mark.parametrize("outlier", [25.0, -torch.inf])
def test_a_log_ratio_past_our_range_is_left_to_verl(both, outlier):
    batch = sampled(outlier=outlier)
    check_correction(*both(rollout_corr_helper, CORRECT, *batch, "token", handed_back=True))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rollout_rs": "token_k4", "rollout_rs_threshold": 1}, "Invalid rollout_rs option"),
        ({"rollout_rs": "token_k1"}, "must be explicitly provided"),
        ({"rollout_rs": " ,", "rollout_rs_threshold": 1}, "at least one valid option"),
        ({"rollout_is": "token", "rollout_is_threshold": "2_1"}, "lower bound must be <="),
    ],
)
def test_verl_raises_its_own_errors(both, options, message):
    with pytest.raises(ValueError, match=message):
        both(rollout_corr_helper, CORRECT, *sampled(), **options)


def test_offpolicy_and_debug_metrics(both):
    trainer, sampler, mask = sampled()
    found = both(rollout_corr_helper, "compute_offpolicy_metrics", trainer, sampler, mask)
    check_metrics(*found, 1e-4)
    data = debug_batch(trainer, sampler, mask)
    check_metrics(*both(debug, "calculate_debug_metrics", data), 1e-4)
    data.batch["response_mask"] = 0 * mask
    check_metrics(*both(debug, "calculate_debug_metrics", data, handed_back=True), 0)


def test_debug_metrics_of_logits_in_place_of_log_probs_are_verls(both):
    trainer, sampler, mask = sampled()
    data = debug_batch(trainer, sampler + 30, mask)
    check_metrics(*both(debug, "calculate_debug_metrics", data, handed_back=True), 0)


@pytest.mark.parametrize("options", [{}, {"dp_size": 2, "loss_scale_factor": 7}])
@pytest.mark.parametrize(
    "mode",
    [
        "token-mean",
        "token-sum",
        "seq-mean-token-sum",
        "seq-mean-token-sum-norm",
        "seq-mean-token-mean",
    ],
)
def test_agg_loss(both, batch, mode, options):
    counts = {"batch_num_tokens": 1000, "global_batch_size": 50} if options else {}
    arguments = batch["old_log_probs"], batch["response_mask"], mode
    torch.testing.assert_close(*both(core_algos, "agg_loss", *arguments, **options, **counts))


def test_a_loss_still_compiles_to_one_graph(sides):
    agg_loss = sides[1][core_algos]["agg_loss"]
    compiled = torch.compile(agg_loss, backend="eager", fullgraph=True)
    assert compiled(torch.tensor([[1.0, 5.0]]), torch.tensor([[1, 0]]), "token-mean") == 1


def test_ray_can_pickle_a_replacement_that_its_module_no_longer_holds(sides):
    name = "compute_grpo_outcome_advantage"
    copy = pickle.loads(cloudpickle.dumps(sides[1][core_algos][name]))
    arguments = torch.tensor([[0, 1.0], [0, 0]]), torch.ones(2, 2), np.array(["a", "a"])
    torch.testing.assert_close(copy(*arguments), sides[0][core_algos][name](*arguments))


def test_a_loss_keeps_its_gradient(both, batch):
    arguments = batch["values"].requires_grad_(), batch["response_mask"], "token-mean"
    assert both(core_algos, "agg_loss", *arguments, handed_back=True)[0].requires_grad


@pytest.mark.parametrize("values", [None, torch.float32, torch.bfloat16])
def test_data_metrics_of_the_legacy_trainer(both, batch, values):
    mask = batch["response_mask"]
    columns = {
        "token_level_scores": batch["token_level_scores"],
        "token_level_rewards": batch["ref_log_prob"],
        "advantages": batch["log_probs"],
        "returns": batch["old_log_probs"],
        "response_mask": mask,
        "responses": mask,
        "prompts": mask[:, :3],
        "attention_mask": torch.cat([mask[:, :3], mask], 1),
        **({"values": batch["values"].to(values)} if values else {}),
    }
    data = DataProto.from_dict(columns, {"tool_call_counts": np.arange(len(mask))})
    ours, verl = both(metric_utils, "compute_data_metrics", data, use_critic=bool(values))
    check_metrics(ours, verl, 1e-5)
    assert list(ours) == list(verl)


def jagged(lengths, dtype=torch.int64):
    rows = torch.arange(sum(lengths)).to(dtype).split(lengths)
    return torch.nested.as_nested_tensor(list(rows), layout=torch.jagged)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.bool])
@pytest.mark.parametrize("lengths", [[3, 0, 5, 1], [4], [0, 0]], ids=str)
def test_responses_are_cut_out_as_copies(both, lengths, dtype):
    whole = jagged([length + 1 + at for at, length in enumerate(lengths)], dtype)
    wide = torch.arange(10 * len(lengths)).reshape(-1, 10).to(dtype)
    for name, source in [
        ("response_from_nested", whole),
        ("response_to_nested", wide),
        ("response_to_nested", wide[:, 5:]),
    ]:
        ours, verl = both(padding, name, source, jagged(lengths))
        (source.values() if source.is_nested else source).zero_()
        torch.testing.assert_close((ours.values(), ours.offsets()), (verl.values(), verl.offsets()))
        assert ours._maybe_max_seqlen == verl._maybe_max_seqlen


@pytest.mark.parametrize("equal_size", [True, False])
def test_balancing_breaks_ties_as_verl_does(both, equal_size):
    lengths = torch.randint(1, 9, (64,), generator=torch.Generator().manual_seed(0))
    ours, verl = both(seqlen_balancing, "get_seqlen_balanced_partitions", lengths, 8, equal_size)
    assert ours == verl


def test_vectorized_grpo_reads_labels_as_verl_does(both):
    rewards, mask = torch.tensor([[0.0, 1], [0, 3], [0, 7]]), torch.ones(3, 2)
    labels = np.array(["1", "01", "5"], object)
    name = "compute_grpo_vectorized_outcome_advantage"
    torch.testing.assert_close(*both(core_algos, name, rewards, mask, labels))


REWARDS, ONES, UIDS = (
    torch.tensor([[0.0, 1], [0, 3], [0, 7]]),
    torch.ones(3, 2),
    np.array([4, 4, 5]),
)
GRPO, REMAX = "compute_grpo_outcome_advantage", "compute_remax_outcome_advantage"


@pytest.mark.parametrize(
    ("name", "arguments", "reason"),
    [
        (GRPO, (REWARDS, ONES, UIDS / 2), "label is a float64"),
        (GRPO, (REWARDS, ONES, np.array(["a", None, None])), "label is a NoneType"),
        (GRPO, (REWARDS, ONES, [4, 4, 5, 5]), "not one label per response"),
        (GRPO, (REWARDS, ONES, UIDS, -1e-6), "epsilon must be"),
        (GRPO, (torch.nn.Parameter(REWARDS, False), ONES, UIDS), "got Parameter"),
        (GRPO, (REWARDS, ONES, np.ma.array(UIDS)), "index is a MaskedArray"),
        ("compute_gae_advantage_return", (REWARDS, ONES, ONES, 1, torch.ones(1)), "lam must be"),
        (REMAX, (REWARDS, torch.ones(1), ONES), r"baselines have shape [1]"),
        ("compute_gae_advantage_return", (REWARDS, ONES, ONES, torch.ones(3), 1), "gamma must be"),
        ("compute_gae_advantage_return", (REWARDS, ONES, ONES, 1, 1.5), "lam must be"),
        ("compute_gae_advantage_return", (REWARDS.double() * 1e160, ONES, ONES, 1, 1), "too large"),
    ],
)
def test_an_estimator_says_why_it_hands_a_call_back(both, name, arguments, reason, caplog):
    torch.testing.assert_close(*both(core_algos, name, *arguments, handed_back=True))
    assert reason in caplog.text


def test_rows_that_we_cannot_cut_are_handed_back(both):
    deep = torch.nested.as_nested_tensor([torch.rand(5, 2), torch.rand(3, 2)], layout=torch.jagged)
    for name, source in [("response_from_nested", deep), ("response_to_nested", torch.rand(2, 2))]:
        ours, verl = both(padding, name, source, jagged([3, 1]), handed_back=True)
        torch.testing.assert_close(ours.values(), verl.values())


def test_corrections_that_we_do_not_take_are_handed_back(both):
    trainer, sampler, mask = sampled()
    name = "compute_offpolicy_metrics"
    check_metrics(*both(rollout_corr_helper, name, trainer, None, mask, handed_back=True), 0)
    batch = trainer, sampler, mask.bfloat16(), "token"
    check_correction(*both(rollout_corr_helper, CORRECT, *batch, handed_back=True))
