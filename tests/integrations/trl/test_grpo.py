"""A real GRPOTrainer on a tiny random model: our rewards in it, and its loss against ours."""

import copy
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import trl
from datasets import Dataset
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast
from trl import GRPOConfig, GRPOTrainer
from trl.chat_template_utils import add_response_schema, get_training_chat_template, parse_response

import rlhf_kernels as rk
from rlhf_kernels.integrations.trl import accuracy_reward, format_reward
from tests.support.trainer_batches import read_examples
from tests.support.trl_models import QUIET, WORDS

WIDTH = 12


def make_trainer(model_path, folder, prompt="solve", extra_rewards=(), **options):
    defaults = {
        **QUIET,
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


TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"]
END, SIX = "<|im_end|>", "<answer>6</answer>"
# The special tokens of each family of chat templates. The first ends a turn.
SPECIAL = {
    "qwen3": f"{END} <|im_start|>",
    "qwen3_5_think": f"{END} <|im_start|>",
    "nemotron_3_nano": f"{END} <|im_start|>",
    "llama3_1": "<|eot_id|> <|start_header_id|> <|end_header_id|>",
    "glm4moe": "<|user|> <|observation|> <|assistant|>",
    "gptoss": "<|return|> <|start|> <|end|> <|channel|> <|message|> <|call|>",
    "gemma4": "<turn|> <|turn> <|channel> <channel|> <|tool_response> <tool_response|>",
}
QUESTION = [{"role": "user", "content": "Reply like <answer>6</answer>"}]
CALL = '<tool_call>\n{"name": "run", "arguments": {}}\n</tool_call>'


@cache
def chat_tokenizer(template="qwen3", special_tags=False):
    """One token a byte, with one of TRL's chat templates and its parser."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    eos, *others = SPECIAL[template].split()
    core.add_special_tokens(others)
    core.add_tokens([AddedToken(tag, special=special_tags) for tag in TAGS])
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token=eos, pad_token="<pad>", bos_token="<s>"
    )
    path = Path(trl.__file__).parent / "chat_templates" / f"{template}.jinja"
    tokenizer.chat_template = path.read_text(encoding="utf-8")
    return add_response_schema(tokenizer)


def rollout(tokenizer, first, *outputs_and_replies):
    """The messages and the tokens, put together by TRL's own parser and tool formatting."""
    # The trainer swaps Qwen3's template for one that leaves earlier turns as they are.
    is_qwen3 = tokenizer.chat_template == chat_tokenizer().chat_template
    trainer = SimpleNamespace(
        _is_vlm=False,
        processing_class=tokenizer,
        _tokenizer=tokenizer,
        chat_template=get_training_chat_template(tokenizer) if is_qwen3 else None,
        chat_template_kwargs={},
        eos_token_ids=tokenizer.encode("<|observation|>")[:1],
    )
    prompt = tokenizer.apply_chat_template(QUESTION, add_generation_prompt=True)["input_ids"]
    ids = tokenizer.encode(first)
    messages = [parse_response(tokenizer, ids, prefix=prompt)]
    for output, text in zip(outputs_and_replies[::2], outputs_and_replies[1::2], strict=True):
        messages.append({"role": "tool", "name": "run", "content": output})
        ids = ids + GRPOTrainer._get_tool_suffix_ids(trainer, messages[-1:])
        if text:
            messages.append(parse_response(tokenizer, tokenizer.encode(text), prefix=prompt + ids))
            ids += tokenizer.encode(text)
    return messages, ids


def both(completion, ids, **options):
    options |= {"completion_ids": [ids], "solution": ["6"]}
    return (*accuracy_reward([completion], **options), *format_reward([completion], **options))


@pytest.mark.parametrize("special_tags", [False, True])
@pytest.mark.parametrize(
    ("text", "prefilled", "with_tokenizer", "accuracy_without"),
    [
        (GOOD, False, (1, 1), 1),
        (f"{SIX}<think>never ends", False, (0, 0), 1),
        (f"junk{GOOD}", False, (1, 0), 1),
        (f"<think>b</think>{GOOD}", False, (1, 0), 1),
        (f"<think>a</think>{CALL}{SIX}", False, (1, 0), 1),
        (f"<think>a</think><tool_response>{SIX}", False, (0, 0), 0),
        (f"junk\nuser\n<|im_start|>assistant\n{GOOD}", False, (1, 0), 1),
        (f"a</think>\n\n{SIX}", True, (1, 1), 1),
        (f"</think>{SIX}", True, (1, 0), 0),
        (f"maybe {SIX}", True, (0, 0), 0),
    ],
)
def test_parsed_completions(text, prefilled, with_tokenizer, accuracy_without, special_tags):
    tokenizer = chat_tokenizer("qwen3_5_think" if prefilled else "qwen3", special_tags)
    for stop in (END, ""):
        generated = rollout(tokenizer, text + stop)
        assert both(*generated, think_prefilled=prefilled, tokenizer=tokenizer) == with_tokenizer
        found = accuracy_reward(generated[:1], solution=[6], think_prefilled=prefilled)
        assert found == [accuracy_without]


@pytest.mark.parametrize(
    ("template", "call", "thinking", "stop"),
    [
        ("qwen3", CALL + END, "<think>a</think>", END),
        ("qwen3_5_think", f"b</think>{END}", "a</think>", END),
        ("nemotron_3_nano", f"b</think>{END}", "a</think>", END),
        (
            "llama3_1",
            '{"name": "run", "parameters": {}}<|eot_id|>',
            "<think>a</think>",
            "<|eot_id|>",
        ),
        ("glm4moe", "<tool_call>run\n</tool_call><|observation|>", "<think>a</think>", "<|user|>"),
        ("gemma4", "<|tool_response>", "<|channel>thought\na<channel|>", "<turn|>"),
        (
            "gptoss",
            "<|channel|>analysis<|message|>b<|end|><|start|>assistant to=functions.run<|call|>",
            "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>",
            "<|return|>",
        ),
    ],
    ids=["qwen3", "qwen3.5", "nemotron", "llama3", "glm4", "gemma4", "gpt-oss"],
)
def test_only_the_last_turn_of_a_tool_rollout_counts(template, call, thinking, stop):
    tokenizer = chat_tokenizer(template, True)
    older = copy.copy(tokenizer)
    older.response_template = None  # as before transformers 5.13
    options = {"tokenizer": tokenizer, "think_prefilled": thinking == "a</think>"}
    for turns, expected in [
        ([thinking + SIX + stop], (1, 1)),
        ([thinking.replace("a<", SIX + "<", 1) + "No idea." + stop], (0, 0)),
        ([call, "7", call, "<answer>7</answer>", thinking + SIX + stop], (1, 1)),
        ([call, "7", f"{thinking}So {SIX}{stop}"], (1, 0)),
        ([call, GOOD, thinking + "No idea." + stop], (0, 0)),
        ([call, GOOD, ""], (0, 0)),
    ]:
        generated = rollout(tokenizer, *turns)
        assert both(*generated, **options) == expected, turns
        if template != "gemma4":  # which TRL cannot parse without a response template
            assert both(*generated, **options | {"tokenizer": older}) == expected, turns


def test_a_turn_header_that_the_template_did_not_write_earns_no_format():
    tokenizer, header = chat_tokenizer(), "<|im_start|>assistant\n"
    for output, text, expected in [
        ("7", f"junk{header}{GOOD}", (1, 0)),
        (header + GOOD, "Hm", (0, 0)),
    ]:
        generated = rollout(tokenizer, CALL + END, output, text + END)
        assert both(*generated, tokenizer=tokenizer) == expected


def test_unparsed_completions_and_a_processor():
    tokenizer = chat_tokenizer("qwen3", True)
    processor = SimpleNamespace(tokenizer=tokenizer)
    dialogue = f"{GOOD}{END}\n<|im_start|>user\nSure?{END}\n<|im_start|>assistant\nNo.{END}"
    for text, expected in [
        (f"{GOOD}{END}<pad>", (1, 1)),
        (f"<think>{SIX}", (0, 0)),
        (dialogue, (0, 0)),
    ]:
        ids = tokenizer.encode(text)
        plain = tokenizer.decode(ids, skip_special_tokens=True)
        for completion in (plain, [reply(plain)]):
            assert both(completion, torch.tensor(ids), tokenizer=processor) == expected


def test_thinking_between_unknown_marks_is_not_read_as_the_answer():
    tokenizer = chat_tokenizer()
    ids = tokenizer.encode(f"<s>{SIX}<pad>No idea.{END}")
    assert both([reply("No idea.", thinking=SIX)], ids, tokenizer=tokenizer) == (0, 0)


def test_the_trainers_own_tokenizer_is_used(model_path, tmp_path):
    def run():
        """Runs it."""
        return GOOD

    tokenizer = chat_tokenizer()
    scripts = [[GOOD, f"junk{GOOD}", f"{SIX}<think>never ends", CALL], [GOOD]]
    trainer = GRPOTrainer(
        model=str(model_path),
        processing_class=tokenizer,
        tools=[run],
        reward_funcs=[accuracy_reward, format_reward],
        args=GRPOConfig(
            str(tmp_path), use_cpu=True, bf16=False, report_to="none", num_generations=4
        ),
        train_dataset=Dataset.from_dict({"prompt": [QUESTION], "solution": ["6"]}),
    )
    trainer._generate_single_turn = lambda *_, **__: (
        [tokenizer.encode(text + END) for text in scripts.pop(0)],
        None,
        None,
    )
    trainer._sync_tool_dicts, trainer._async_tool_dicts = [{"run": run}] * 4, [{}] * 4
    prompts = [list(QUESTION) for _ in range(4)]
    _, ids, _, completions, *_ = trainer._generate(prompts)
    assert [len(messages) for messages in completions] == [1, 1, 1, 3]
    rewards = trainer._calculate_rewards([{"solution": "6"}] * 4, prompts, completions, ids)
    assert rewards.tolist() == [[1, 1], [1, 0], [0, 0], [1, 1]]
    assert trainer._pending_metrics == {"no_answer": [0.25]}


@pytest.mark.parametrize("kind", [(GRPOTrainer, GRPOConfig), (trl.RLOOTrainer, trl.RLOOConfig)])
@pytest.mark.parametrize(("thinks", "expected"), [(True, [0, 1]), (False, [1, 1])])
def test_the_trainers_template_may_open_the_thinking(model_path, tmp_path, kind, thinks, expected):
    tokenizer = copy.copy(chat_tokenizer("qwen3_5_think"))
    settings = {"use_cpu": True, "bf16": False, "report_to": "none", "num_generations": 2}
    trainer = kind[0](
        model=str(model_path),
        processing_class=tokenizer,
        reward_funcs=accuracy_reward,
        args=kind[1](str(tmp_path), chat_template_kwargs={"enable_thinking": thinks}, **settings),
        train_dataset=Dataset.from_dict({"prompt": [QUESTION], "solution": ["6"]}),
    )
    texts = [f"So {SIX}", f"So</think>{SIX}"]
    completions, ids = [[reply(text)] for text in texts], list(map(tokenizer.encode, texts))
    rewards = trainer._calculate_rewards([{"solution": "6"}] * 2, [QUESTION] * 2, completions, ids)
    assert rewards[:, 0].tolist() == expected


TEMPLATES = Path(trl.__file__).parent / "chat_templates"
FAMILIES = [
    "cohere2",
    "deepseek_r1_distill",
    "deepseekv3",
    "deepseekv4_1_flash",
    "gemma3",
    "gemma4",
    "glm4moe",
    "glm5",
    "gptoss",
    "inkling",
    "laguna",
    "lfm2",
    "llama3_1",
    "mistral_medium_3_5",
    "muse_spark",
    "nemotron_3_nano",
    "olmo3_think",
    "phi3",
    "phi4",
    "qwen3",
    "qwen3_5_think",
    "smollm3",
]


@pytest.mark.parametrize("family", FAMILIES)
def test_only_the_reply_is_graded_in_each_published_template(family):
    tokenizer = copy.copy(chat_tokenizer())
    tokenizer.chat_template = (TEMPLATES / f"{family}.jinja").read_text(encoding="utf-8")
    call = {"id": "call00001", "type": "function", "function": {"name": "run", "arguments": {}}}
    if family == "deepseekv3":
        call["function"]["arguments"] = "{}"
    output = {"role": "tool", "name": "run", "tool_call_id": "call00001", "content": SIX}
    thinking = dict.fromkeys(["reasoning_content", "thinking"], SIX)
    openings = [[], [reply("Hm."), {"role": "user", "content": SIX}]]
    if "tool_calls" in tokenizer.chat_template or family == "lfm2":
        openings.append([reply("", tool_calls=[call]), output])

    def generated(*turns):
        """From the first reply's text on, where `grade` cannot see the first header."""
        text = tokenizer.apply_chat_template(
            [{"role": "user", "content": "Go"}, *turns], tokenize=False
        )
        return text.rpartition("Go")[2]

    for opening in openings:
        texts = [generated(*opening, reply(one, **thinking)) for one in ("Hard.", "Answer: 7")]
        assert rk.grade(texts, [6, 7]).status == ["no_answer", "correct"], texts
        assert accuracy_reward(texts, solution=[6, 7]) == [0, 1], texts


@pytest.mark.parametrize(
    "parsed", [reply(SIX, reasoning_content="a"), reply(GOOD, tool_calls=[{}])]
)
def test_the_format_of_a_parsed_completion_needs_the_tokenizer(parsed):
    with pytest.raises(ValueError, match=r"completion 1, .*\(format_reward, tokenizer=tokenizer\)"):
        format_reward([[reply(GOOD)], [parsed]])


def test_bad_tokenizers():
    with pytest.raises(TypeError, match="tokenizer must be a tokenizer or a processor, got str"):
        format_reward([GOOD], tokenizer="gpt2", completion_ids=[[1]])
    with pytest.raises(
        ValueError, match=r"completion_ids, one list per completion \(1\), got None"
    ):
        accuracy_reward([GOOD], solution=[6], tokenizer=chat_tokenizer())
