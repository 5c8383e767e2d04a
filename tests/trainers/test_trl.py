"""A real GRPOTrainer on a tiny random model: our rewards in it, and its loss against ours."""

from functools import partial

import pytest
import torch
from datasets import Dataset
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from trl import GRPOConfig, GRPOTrainer

import rlhf_kernels as rk
from rlhf_kernels.integrations.trl import accuracy_reward, format_reward
from tests.trainers.batches import read_examples

# Whole answers are single tokens, so that a random model earns every kind of reward.
WORDS = ["<pad>", "<eos>", "solve", "<think>a</think>", "<answer>6</answer>", "<answer>7</answer>"]
WIDTH = 12


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model")
    tokenizer = Tokenizer(models.WordLevel({w: i for i, w in enumerate(WORDS)}, unk_token="solve"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.WhitespaceSplit(), decoders.Fuse()
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        pad_token="<pad>",
        eos_token="<eos>",
        chat_template="{% for message in messages %}{{ message.content }} {% endfor %}",
    ).save_pretrained(path)
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=len(WORDS),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        pad_token_id=0,
        eos_token_id=1,
        bos_token_id=None,
    )
    LlamaForCausalLM(config).save_pretrained(path)
    return path


def make_trainer(model_path, folder, prompt="solve", extra_rewards=(), **options):
    defaults = {
        "use_cpu": True,
        "bf16": False,
        "report_to": "none",
        "save_strategy": "no",
        "disable_tqdm": True,
        "gradient_checkpointing": False,
        "max_steps": 2,
        "logging_steps": 1,
        "learning_rate": 1e-2,
        "per_device_train_batch_size": 64,
        "num_generations": 16,
        "max_completion_length": 2,
    }
    return GRPOTrainer(
        model=str(model_path),
        reward_funcs=[
            partial(accuracy_reward, answer_column="answer"),
            format_reward,
            *extra_rewards,
        ],
        args=GRPOConfig(output_dir=str(folder), **{**defaults, **options}),
        train_dataset=Dataset.from_dict({"prompt": [prompt] * 4, "answer": ["6", "7", "6", None]}),
    )


@pytest.mark.parametrize(
    ("prompt", "scale"),
    [("solve", "group"), ([{"role": "user", "content": "solve"}], "batch"), ("solve", "none")],
    ids=["plain", "chat", "unscaled"],
)
def test_two_training_steps(model_path, tmp_path, prompt, scale):
    seen = []

    def record(completion_ids, answer, **_):
        seen.append(([[WORDS[i] for i in ids if i > 1] for ids in completion_ids], answer))
        return [0.0] * len(answer)

    trainer = make_trainer(model_path, tmp_path, prompt, [record], scale_rewards=scale)
    before = trainer.model.lm_head.weight.detach().clone()
    trainer.train()

    assert trainer.state.global_step == len(seen) == 2
    assert not torch.equal(trainer.model.lm_head.weight, before)
    for log, (completions, answers) in zip(trainer.state.log_history, seen, strict=False):
        blocks = [[word for word in words if "answer" in word] for words in completions]
        correct = torch.tensor(
            [b[-1:] == [f"<answer>{a}</answer>"] for b, a in zip(blocks, answers, strict=True)]
        )
        correct &= torch.tensor([words[-1:] != [WORDS[3]] for words in completions])
        formed = torch.tensor([w[:1] == [WORDS[3]] and w[-1] in WORDS[4:] for w in completions])
        assert correct.any()
        assert formed.any()
        assert log["rewards/accuracy_reward/mean"] == pytest.approx(correct.sum().item() / 48)
        assert log["rewards/format_reward/mean"] == pytest.approx(formed.sum().item() / 64)
    ours = rk.group_advantages(correct.float() + formed, 16, scale=scale, eps=1e-4)
    torch.testing.assert_close(ours, torch.tensor(list(trainer._logs["advantages"])))


ROWS = 8
CLIP = rk.PPOClip(0.2, 0.28)
BY_ROW = {"reduction": "sequence_mean", "denominator": ROWS}
LOSSES = {
    "dapo": ({"loss_type": "dapo"}, {"objective": CLIP}),
    "bnpo": ({"loss_type": "bnpo"}, {"objective": CLIP}),
    "grpo": ({"loss_type": "grpo"}, {"objective": CLIP, **BY_ROW}),
    "dr_grpo": ({"loss_type": "dr_grpo"}, {"objective": CLIP, "denominator": ROWS * WIDTH}),
    "gspo": (
        {"loss_type": "grpo", "importance_sampling_level": "sequence"},
        {"objective": rk.GSPO(0.2, 0.28), **BY_ROW},
    ),
    "cispo": ({"loss_type": "cispo", "epsilon_high": 1.5}, {"objective": rk.CISPO(1.0, 0.5)}),
    "sapo": ({"loss_type": "sapo"}, {"objective": rk.SAPO(), **BY_ROW}),
}


@pytest.mark.parametrize(("beta", "unbiased"), [(0.0, False), (0.3, False), (0.3, True)])
@pytest.mark.parametrize("name", LOSSES)
def test_loss_and_gradient(model_path, tmp_path, name, beta, unbiased):
    settings, options = LOSSES[name]
    settings = {"epsilon_high": 0.28, "max_completion_length": WIDTH, **settings}
    trainer = make_trainer(
        model_path, tmp_path, beta=beta, use_bias_correction_kl=unbiased, **settings
    )
    model = trainer.model.eval()
    torch.manual_seed(1)
    tokens = torch.randint(2, len(WORDS), (ROWS, 1 + WIDTH))
    completion_mask = (
        torch.arange(WIDTH) < torch.tensor([12, 0, 1, 5, 9, 12, 3, 7])[:, None]
    ).long()
    tool_mask = (torch.rand(ROWS, WIDTH) < 0.8).long()
    mask = completion_mask * tool_mask
    attention_mask = torch.cat([torch.ones(ROWS, 1, dtype=torch.long), completion_mask], dim=1)
    logits = model(input_ids=tokens, attention_mask=attention_mask).logits
    log_probs, _ = rk.log_probs_and_entropy(logits[:, :-1], tokens[:, 1:], mask=mask)
    old = log_probs.detach() + 0.6 * torch.randn(ROWS, WIDTH)
    ref = log_probs.detach() + 1.5 * torch.randn(ROWS, WIDTH)
    advantages = torch.randn(ROWS)

    theirs = trainer.compute_loss(
        model,
        {
            "prompt_ids": tokens[:, :1],
            "prompt_mask": attention_mask[:, :1],
            "completion_ids": tokens[:, 1:],
            "completion_mask": completion_mask,
            "tool_mask": tool_mask,
            "advantages": advantages,
            "old_per_token_logps": old,
            "ref_per_token_logps": ref,
            "num_items_in_batch": mask.sum(),
        },
    )
    penalty = {"ref_log_probs": ref, "beta": beta, "unbiased_kl": unbiased}
    ours = rk.policy_loss(log_probs, old, advantages, mask=mask, **penalty, **options).loss

    torch.testing.assert_close(ours, theirs)
    expected = torch.autograd.grad(theirs, list(model.parameters()))
    assert all(gradient.any() for gradient in expected)
    gradients = torch.autograd.grad(ours, list(model.parameters()))
    torch.testing.assert_close(gradients, expected, rtol=1e-4, atol=1e-6)


def test_rewards_of_the_real_responses():
    rows = read_examples("math.jsonl")
    plain = [row["response"] for row in rows]
    for completions in (plain, [[{"role": "assistant", "content": text}] for text in plain]):
        assert sum(accuracy_reward(completions, solution=[r["ground_truth"] for r in rows])) == 34
        assert sum(format_reward(completions)) == 94


def reply(content, **fields):
    return {"role": "assistant", "content": content, **fields}


GOOD = "<think>a</think><answer>6</answer>"


@pytest.mark.parametrize(
    ("completion", "prefilled", "expected"),
    [
        ("a</think><answer>6</answer>", True, 1),
        ("so <answer>6</answer>", True, 0),
        ([reply("<answer>6</answer>", reasoning_content="a")], False, 1),
        ([reply("<answer>6</answer>", reasoning_content="a")], True, 1),
        ([reply([{"type": "text", "text": GOOD}, {"type": "image"}])], False, 1),
        ([reply(None, tool_calls=[]), {"role": "tool", "content": "6"}, reply(GOOD)], False, 1),
        ([reply(None, tool_calls=[]), {"role": "tool", "content": GOOD}], False, 0),
        ([], False, 0),
    ],
)
def test_forms_of_a_completion(completion, prefilled, expected):
    assert accuracy_reward([completion], solution=[6], think_prefilled=prefilled) == [expected]
    assert format_reward([completion], think_prefilled=prefilled) == [expected]


def test_equivalent_and_bad_input():
    assert accuracy_reward([GOOD] * 2, solution=["six", ""], equivalent=str.__ne__) == [1, None]
    with pytest.raises(ValueError, match="got 'solution'; the trainer passed prompts, answer"):
        accuracy_reward([GOOD], prompts=["solve"], answer=["6"])
    with pytest.raises(TypeError, match="got int at completion 1"):
        format_reward([GOOD, 6])
    with pytest.raises(TypeError, match=r"content must be .* got int at completion 0"):
        format_reward([[reply(6)]])
    with pytest.raises(TypeError, match="completions must be a list"):
        format_reward(GOOD)
