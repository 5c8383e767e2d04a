"""`install()`: real trainers log the same with our head, and get back what it cannot take."""

import copy
import logging

import pytest
import torch
import trl
from datasets import Dataset
from torch.testing import assert_close
from transformers import AutoModelForCausalLM, CohereConfig, Gemma2Config, LlamaConfig
from trl.kernels import chunked_divergence, chunked_logprob
from trl.trainer import distillation_trainer, utils

from rlhf_kernels._logits.batch import Batch
from rlhf_kernels.integrations import trl as adapter
from tests.support.fresh import output_of
from tests.support.trl_models import QUIET, WORDS, save_model

pytestmark = pytest.mark.usefixtures("adapters", "small_tiles")

VOCABULARY = [*WORDS, *(f"w{at}" for at in range(34))]
MODELS = {
    "llama": {"kind": LlamaConfig},
    "capped": {"kind": Gemma2Config, "head_dim": 8, "final_logit_softcapping": 2.0},
    "scaled": {"kind": CohereConfig, "logit_scale": 0.5},
}
PROMPTS = ["solve w1 w2 w3 ", "solve ", "w7 solve ", "w30 w31 "]
GOOD, BAD = ["w4 w5", "w6", "w20 w21 w22", "w9"], ["w8", "w9 w1 w2", "w3", "w33 w0"]
SAMPLED = {"max_completion_length": 5, "temperature": 0.8}
GROUPS = {**SAMPLED, "num_generations": 2, "beta": 0.1}
# name -> the trainer, its settings and its data
TRAINERS = {
    "GRPO": ("GRPO", GROUPS, {"prompt": PROMPTS}),
    "GRPO, float32 head": ("GRPO", {**GROUPS, "cast_lm_head_to_fp32": True}, {"prompt": PROMPTS}),
    "RLOO": ("RLOO", GROUPS, {"prompt": PROMPTS}),
    "DPO": ("DPO", {"use_weighting": True}, {"prompt": PROMPTS, "chosen": GOOD, "rejected": BAD}),
    "KTO": ("KTO", {}, {"prompt": PROMPTS, "completion": GOOD, "label": [True, False] * 2}),
    "SFT": ("SFT", {"gradient_checkpointing": True}, {"prompt": PROMPTS, "completion": GOOD}),
    **{
        f"distillation {beta}": ("Distillation", {**SAMPLED, "beta": beta}, {"prompt": PROMPTS})
        for beta in (0.0, 0.3, 1.0)
    },
}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    def save(name, **settings):
        folder = tmp_path_factory.mktemp(name)
        return str(save_model(folder, VOCABULARY, initializer_range=0.3, **settings))

    found = {name: save(name, **settings) for name, settings in MODELS.items()}
    return found | {"teacher": save("teacher", seed=1, hidden_size=24)}


@pytest.fixture
def scored(monkeypatch):
    """For each of our calls, the number of positions that it projects."""
    counts, start = [], Batch.__init__

    def counted(self, *args, **kwargs):
        start(self, *args, **kwargs)
        counts.append(self.grid.count)

    monkeypatch.setattr(Batch, "__init__", counted)
    return counts


def lengths(completion_ids, **_):
    return [float(sum(ids) % 7) for ids in completion_ids]


def train(name, paths, model, folder, switch, **others):
    kind, settings, data = TRAINERS[name]
    extra = {"reward_funcs": lengths} if "num_generations" in settings else {}
    extra |= {"teacher_model": paths["teacher"]} if kind == "Distillation" else {}
    settings = QUIET | settings | {"per_device_train_batch_size": 4, "optim": "sgd"} | others
    trainer = getattr(trl, f"{kind}Trainer")(
        model=paths[model],
        args=getattr(trl, f"{kind}Config")(output_dir=str(folder), **settings),
        train_dataset=Dataset.from_dict(data),
        **extra,
    )
    switch()
    trainer.train()
    logs = [
        {key: x for key, x in log.items() if "time" not in key and "second" not in key}
        for log in trainer.state.log_history[:2]
    ]
    return logs, trainer.model.state_dict()


def complaints(caplog):
    return [
        x.message
        for x in caplog.records
        if x.name == adapter.__name__ and x.levelno != logging.INFO
    ]


@pytest.mark.parametrize(
    ("name", "model"),
    [(name, "llama") for name in TRAINERS]
    + [(name, model) for name in ("DPO", "distillation 0.3") for model in ("capped", "scaled")],
)
def test_two_steps_of_a_real_trainer(name, model, paths, tmp_path, scored, caplog):
    expected = train(name, paths, model, tmp_path, adapter.uninstall)
    assert not scored
    found = train(name, paths, model, tmp_path, adapter.install)
    assert len(scored) >= 2
    assert complaints(caplog) == []
    assert all(log["grad_norm"] > 0 for log in expected[0])
    assert_close(found, expected, rtol=2e-4, atol=2e-5)


def test_under_autocast(paths, tmp_path, scored):
    expected, found = (
        train("SFT", paths, "llama", tmp_path, switch, bf16=True)[0]
        for switch in (adapter.uninstall, adapter.install)
    )
    assert scored
    assert_close(found, expected, rtol=0.02, atol=1e-3)


@pytest.fixture
def fused(paths):
    model = AutoModelForCausalLM.from_pretrained(paths["llama"])
    model.lm_head.bias = torch.nn.Parameter(torch.linspace(0, 1, 40))
    model.config.unpadded_vocab_size = 37
    utils.add_fused_lm_head(model, 0.7, outputs=chunked_logprob.OPTIONAL_OUTPUTS)
    return model


IDS = torch.randint(37, (3, 6, 5), generator=torch.manual_seed(0))
LABELS = IDS[..., 0].masked_fill(torch.arange(6) < torch.tensor([[2], [6], [4]]), -100)


def outputs_and_gradients(model, labels=LABELS, **ids):
    found = dict(model(input_ids=IDS[..., 0], labels=labels, fused_lm_head=True, **ids))
    total = sum(x.sum() for x in found.values() if x.requires_grad)
    return found, torch.autograd.grad(total, list(model.parameters()))


@pytest.mark.parametrize(
    "ids",
    [
        {},
        {"support_ids": IDS},
        {"score_ids": IDS[..., 1:] - 1},
        {"support_ids": IDS, "score_ids": IDS[..., 2:]},
        {"labels": 0 * LABELS - 100},
        {"shift_labels": LABELS, "support_ids": IDS, "score_ids": IDS},  # as AsyncGRPOTrainer does
    ],
    ids=lambda ids: "+".join(ids),
)
def test_every_output_from_the_labelled_positions_alone(fused, ids, scored):
    expected = outputs_and_gradients(fused, **ids)
    adapter.install()
    assert_close(outputs_and_gradients(fused, **ids), expected, rtol=1e-4, atol=1e-4)
    assert scored == [0 if "labels" in ids else 6]


def test_of_equal_logits_only_the_first_is_the_top_one(scored):
    weight = torch.zeros(40, 1).index_fill(0, torch.tensor([20, 21, 39]), 1)
    arguments = torch.ones(4, 1), weight, None, torch.tensor([0, 20, 21, 39]), 1.0, 16
    adapter.install()
    expected = chunked_logprob.ChunkedLogProbFunction.apply(*arguments)
    found = utils._ChunkedLogProbFunction.apply(*arguments)
    assert scored == [4]
    assert found[4].tolist() == [False, True, False, False]
    assert_close(found, expected)


@pytest.mark.parametrize("case", ["nan", "outside the support", "sharded"])
def test_what_we_refuse_is_left_to_trl(fused, case, caplog):
    ids = {"support_ids": IDS[..., :1], "score_ids": IDS} if case == "outside the support" else {}
    if case == "nan":
        fused.lm_head.weight.data[3, 3] = torch.nan
    if case == "sharded":
        fused.lm_head.weight.ds_id = 0
    expected = outputs_and_gradients(fused, **ids)[0]
    adapter.install()
    found = outputs_and_gradients(fused, **ids)[0]
    assert_close(found, expected, equal_nan=True)
    assert [x.partition(":")[0] for x in complaints(caplog)] == ["apply is left to trl"]


def test_another_device_is_left_to_trl(caplog, scored, monkeypatch):
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda _: False)  # it does not know meta
    adapter.install()
    labels = LABELS.to("meta")
    with torch.device("meta"):
        states = torch.ones(3, 16), torch.ones(40, 16), None, labels[:, 0]
        assert utils._ChunkedLogProbFunction.apply(*states, 1.0, 16)[0].is_meta
    assert not utils._use_triton(labels.device)
    assert (scored, len(complaints(caplog))) == ([], 2)


def test_a_copy_of_the_model_and_a_switch_between_the_passes(fused, scored):
    expected = outputs_and_gradients(fused)[0]["loss"]
    adapter.install()
    model = copy.deepcopy(fused)
    loss = model(input_ids=IDS[..., 0], labels=LABELS, fused_lm_head=True).loss
    adapter.uninstall()
    loss.backward()
    assert scored
    assert model.lm_head.weight.grad.any()
    assert_close(loss, expected)


def test_only_the_trainers_names_change_and_uninstall_leaves_no_trace():
    head = chunked_logprob.ChunkedLogProbFunction

    def names():
        return [dict(vars(x)) for x in (chunked_logprob, head, utils, distillation_trainer)]

    before = names()
    adapter.install()
    assert [a == b for a, b in zip(names(), before, strict=True)] == [True, True, False, False]
    adapter.uninstall()
    assert names() == before


def test_the_compiler_never_traces_our_head(fused):
    files = set()

    def backend(graph, _):
        files.update(node.stack_trace or "" for node in graph.graph.nodes)
        return graph

    expected = outputs_and_gradients(fused)
    adapter.install()
    found = outputs_and_gradients(torch.compile(fused, backend=backend))
    assert_close(found, expected, rtol=1e-4, atol=1e-4)
    assert any(files)
    assert [x for x in files if "_logits/" in x] == []


def test_a_teachers_padded_vocabulary_is_cut(scored):
    states, weights = torch.randn(2, 1, 3, 4), (torch.randn(40, 4), torch.randn(48, 4))
    arguments = *states, *weights, torch.tensor([[1, 0, 1]]), 0.5
    expected = distillation_trainer._chunked_divergence_loss(*arguments)
    adapter.install()
    assert_close(distillation_trainer._chunked_divergence_loss(*arguments), expected)
    assert scored == [2]


def test_it_works_where_triton_is_installed(fused, monkeypatch, scored, caplog):
    monkeypatch.setattr(chunked_logprob, "_TRITON_AVAILABLE", True)
    for module in (chunked_logprob, chunked_divergence):
        for name in [name for name in vars(module) if name.endswith("_kernel")]:
            monkeypatch.setattr(module, name, object())  # as triton.jit makes them
    adapter.install()
    outputs_and_gradients(fused)
    assert (scored, complaints(caplog)) == ([6], [])


def test_an_edited_head_is_left_alone(fused, monkeypatch, scored, caplog):
    adapter.install()
    monkeypatch.setattr(chunked_logprob, "TOKEN_CHUNK_SIZE", 2)
    outputs_and_gradients(fused)
    assert not scored
    assert complaints(caplog)[0].startswith("apply is left alone: it uses TOKEN_CHUNK_SIZE")


def test_importing_the_adapter_loads_no_trainer_and_a_missing_one_is_named():
    code = """
        import sys
        from rlhf_kernels.integrations import trl
        print({"torch", "trl"} & sys.modules.keys())
        sys.modules["trl"] = None
        try:
            trl.install()
        except ImportError as error:
            print(error)
    """
    assert output_of(code).splitlines() == [
        "set()",
        "the TRL adapter needs TRL: pip install trl==1.21.0",
    ]
