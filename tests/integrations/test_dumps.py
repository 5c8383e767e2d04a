"""Dumps written by the trainers' own code."""

import json
import uuid
from functools import partial

import numpy as np
import pyarrow.parquet as pq
import pytest

import rlhf_kernels as rk
from rlhf_kernels._rollouts import rows as gathering
from rlhf_kernels.cli import main

P, Q = (str(uuid.UUID(int=number)) for number in (1, 2))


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

    extras = {"uid": [f"{P}_0_0", f"{P}_1_0", f"{Q}_0_0", f"{Q}_1_0"]}
    for step in (1, 2):
        PPOTrainer._write_generations(
            ["same"] * 4, list("wxyz"), [None] * 4, [1, 0, 1, 1], extras, str(tmp_path), step
        )
    assert rk.read_rollouts(tmp_path / "1.jsonl")["prompt_id"] == [P, P, Q, Q]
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
    keys = [f"{P}_0_2", f"{P}_0_10", f"{P}_1_0", f"{P}_2_0", f"{padding}_0_0", f"{padding}_1_0"]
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


def test_verls_own_loggers(tmp_path, capsys, monkeypatch):
    from verl.utils.tracking import Tracking

    monkeypatch.setenv("VERL_FILE_LOGGER_PATH", str(tmp_path / "file.jsonl"))
    logger = Tracking("project", "run", ["console", "file"])
    logger.log({"val-core/gsm8k/acc/mean@1": np.float64(0.25)}, 0)
    for step in (1, 2):
        scores = {"critic/score/mean": np.float32(-step / 4), "response_length/mean": 10.0 * step}
        logger.log({**scores, "actor/entropy": 1e-5, "training/global_step": step}, step)
    (tmp_path / "console.log").write_text(capsys.readouterr().out)
    for name in ("console.log", "file.jsonl"):
        assert main(["report", str(tmp_path / name), "-o", str(tmp_path / "report.html")]) == 0
        figures = [line.split()[-1] for line in capsys.readouterr().out.splitlines()[1:5]]
        assert figures == ["-0.375", "25%", "15", "1e-05"]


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


def train(folder, rewards, steps=1, **columns):
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    model, tokenizer = tiny_policy()
    config = GRPOConfig(
        output_dir=str(folder),
        per_device_train_batch_size=8,
        num_generations=4,
        max_completion_length=4,
        max_steps=steps,
        logging_steps=1,
        log_completions=True,
        save_strategy="no",
        report_to="none",
        use_cpu=True,
        bf16=False,
    )
    dataset = Dataset.from_dict(columns)
    trainer = GRPOTrainer(model, rewards, config, dataset, processing_class=tokenizer)
    trainer.train()
    return trainer


def test_trls_dump_and_state_with_our_rewards(tmp_path, capsys):
    from rlhf_kernels.integrations.trl import accuracy_reward, format_reward

    options = {"answer_column": "truth", "extract": lambda text: text.strip()[:1] or None}
    rewards = [partial(accuracy_reward, **options), format_reward]
    trainer = train(tmp_path, rewards, 2, prompt=["a b", "c"], truth=["d", "e"])
    dump = pq.read_table(tmp_path / "completions" / "completions_00001.parquet").to_pydict()
    assert set(zip(dump["prompt"], dump["solution"], strict=True)) == {("a b", "d"), ("c", "e")}
    steps = [entry for entry in trainer.state.log_history if "reward" in entry]
    accuracy = np.mean([entry["rewards/accuracy_reward/mean"] for entry in steps])
    capsys.readouterr()
    assert main(["eval", str(tmp_path / "completions"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["all"]["pass@1"]["value"] == accuracy

    trainer.save_state()
    assert main(["report", str(tmp_path), "-o", str(tmp_path / "report.html")]) == 0
    summary = " ".join(capsys.readouterr().out.split())
    for label, key in (("length in tokens", "completions/mean_length"), ("entropy", "entropy")):
        assert f"Mean {label} {np.mean([entry[key] for entry in steps]):.4g} " in summary


def test_the_solution_is_logged_once_among_several_rewards(tmp_path, monkeypatch):
    from trl import GRPOTrainer

    from rlhf_kernels.integrations.trl import accuracy_reward

    def trls_own(completions, solution, log_extra, **_):
        log_extra("solution", solution)
        return [0.0] * len(completions)

    def log(self, column, values):
        logged.append(column)
        original(self, column, values)

    trls_own.__module__ = "trl.rewards.accuracy_rewards"  # the real one needs math_verify
    logged, original = [], GRPOTrainer._log_completion_extra
    monkeypatch.setattr(GRPOTrainer, "_log_completion_extra", log)
    for other in (trls_own, partial(accuracy_reward, match="exact")):
        train(tmp_path, [accuracy_reward, other], prompt=["a b", "c"], solution=["1", "2"])
    assert logged == ["solution"] * 2


@pytest.mark.parametrize("chat", [False, True])
def test_trl_rewards_give_trls_advantages(tmp_path, capsys, chat):
    texts = []

    def length(completions, **_):
        texts.extend(one[0]["content"] if chat else one for one in completions)
        return [float(len(text)) for text in texts]

    def bonus(completions, **_):
        return [None if index % 2 else float(index) for index in range(len(completions))]

    prompts = [[{"role": "user", "content": text}] if chat else text for text in ("a b", "c")]
    train(tmp_path, [length, bonus], prompt=prompts)

    dump = tmp_path / "completions" / "completions_00001.parquet"
    with pytest.warns(UserWarning, match=r"the sum 'length\+bonus'"):
        assert rk.read_rollouts(dump)["response"] == texts
    theirs = pq.read_table(dump)["advantage"].to_numpy()
    assert theirs.any()
    np.testing.assert_allclose(advantages(dump, capsys), theirs, atol=1e-3)
    assert main(["report", str(dump.parent), "-o", str(tmp_path / "report.html")]) == 0
    assert "8 responses" in capsys.readouterr().out
