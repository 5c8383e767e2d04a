"""Dumps written by the trainers' own code."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import rlhf_kernels as rk
from rlhf_kernels._rollouts import rows as gathering
from rlhf_kernels.cli import main


def advantages(path, capsys):
    capsys.readouterr()
    assert main(["advantages", str(path)]) == 0
    return [json.loads(line)["advantage"] for line in capsys.readouterr().out.splitlines()]


def test_verl_groups_by_input(tmp_path, capsys):
    from verl.trainer.ppo.ray_trainer import RayPPOTrainer

    prompts, responses, scores = list("abab"), ["1", "\u00e9", "3", "4"], [1.0, 1.0, 0.0, 1.0]
    RayPPOTrainer._write_generations(
        prompts, responses, ["1", None, 1, None], scores, {"acc": scores}, str(tmp_path), 3
    )
    columns = rk.read_rollouts(tmp_path / "3.jsonl")
    assert (columns["prompt"], columns["response"]) == (prompts, responses)
    assert (columns["reward"].tolist(), columns["step"].tolist()) == (scores, [3] * 4)
    assert columns["ground_truth"] == ["1", None, "1", None]
    expected = [0.7071, 0, -0.7071, 0]
    assert advantages(tmp_path / "3.jsonl", capsys) == pytest.approx(expected, abs=1e-4)


def test_verl_v1_groups_by_uid(tmp_path, capsys):
    from verl.trainer.ppo.v1.trainer_base import PPOTrainer

    extras = {"uid": ["p_1_0_0", "p_1_1_0", "q_0_0", "q_1_0"]}
    for step in (1, 2):
        PPOTrainer._write_generations(
            ["same"] * 4, list("wxyz"), [None] * 4, [1, 0, 1, 1], extras, str(tmp_path), step
        )
    assert rk.read_rollouts(tmp_path / "1.jsonl")["prompt_id"] == ["p_1", "p_1", "q", "q"]
    assert main(["report", str(tmp_path), "-o", str(tmp_path / "report.html")]) == 0
    assert "2 of 4 groups have equal rewards" in (tmp_path / "report.html").read_text("utf-8")
    assert "steps 1 to 2" in capsys.readouterr().out


def test_verl_v1_sessions_count_once_and_padding_not_at_all(tmp_path, capsys, monkeypatch):
    import torch
    from verl import DataProto
    from verl.trainer.ppo.v1.trainer_base import PPOTrainer
    from verl.trainer.ppo.v1.utils import compute_advantage_for_multi_trajectories

    monkeypatch.setattr(gathering, "CHUNK_BYTES", 1)
    padding = "pad" + "0f" * 16
    keys = ["p_0_2", "p_0_10", "p_1_0", "p_2_0", f"{padding}_0_0", f"{padding}_1_0"]
    scores = [0.5, 1.0, 0.0, 0.0, 0.0, 0.0]
    PPOTrainer._write_generations(
        [""] * 6, [""] * 6, [None] * 6, scores, {"uid": keys}, str(tmp_path), 1
    )
    batch = DataProto.from_dict(
        {"token_level_rewards": torch.tensor(scores)[:, None], "response_mask": torch.ones(6, 1)},
        {"uid": np.array([key.split("_")[0] for key in keys], object)},
    )
    theirs = compute_advantage_for_multi_trajectories(batch, keys, "grpo").batch["advantages"]
    np.testing.assert_allclose(advantages(tmp_path / "1.jsonl", capsys), theirs[:, 0], atol=1e-6)
    assert main(["report", str(tmp_path), "-o", str(tmp_path / "report.html")]) == 0
    assert "0 of 1 groups have equal rewards" in (tmp_path / "report.html").read_text("utf-8")
    assert capsys.readouterr().out.startswith("4 responses")
    assert "uid" not in rk.read_rollouts(tmp_path / "1.jsonl")


def tiny_policy():
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

    words = ["<end>", "a", "b", "c", "d", "e"]
    splitter = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "a"))
    splitter.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=splitter,
        eos_token="<end>",
        pad_token="<end>",
        chat_template="{% for turn in messages %}{{ turn.content }} {% endfor %}",
    )
    config = GPT2Config(
        vocab_size=len(words), n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0
    )
    return GPT2LMHeadModel(config), tokenizer


@pytest.mark.parametrize("chat", [False, True])
def test_trl_rewards_give_trls_advantages(tmp_path, capsys, chat):
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    texts = []

    def length(completions, **_):
        texts.extend(one[0]["content"] if chat else one for one in completions)
        return [float(len(text)) for text in texts]

    def bonus(completions, **_):
        return [None if index % 2 else float(index) for index in range(len(completions))]

    prompts = [[{"role": "user", "content": text}] if chat else text for text in ("a b", "c")]
    model, tokenizer = tiny_policy()
    config = GRPOConfig(
        output_dir=str(tmp_path),
        per_device_train_batch_size=8,
        num_generations=4,
        max_completion_length=4,
        max_steps=1,
        logging_steps=1,
        log_completions=True,
        save_strategy="no",
        report_to="none",
        use_cpu=True,
        bf16=False,
    )
    dataset = Dataset.from_dict({"prompt": prompts})
    GRPOTrainer(model, [length, bonus], config, dataset, processing_class=tokenizer).train()

    dump = tmp_path / "completions" / "completions_00001.parquet"
    with pytest.warns(UserWarning, match=r"the sum 'length\+bonus'"):
        assert rk.read_rollouts(dump)["response"] == texts
    theirs = pq.read_table(dump)["advantage"].to_numpy()
    assert theirs.any()
    np.testing.assert_allclose(advantages(dump, capsys), theirs, atol=1e-3)
    assert main(["report", str(dump.parent), "-o", str(tmp_path / "report.html")]) == 0
    assert "8 responses" in capsys.readouterr().out
