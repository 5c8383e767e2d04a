"""Each model family's marks, in `grade`, the commands and every trainer's reward function."""

import asyncio
import json
from types import SimpleNamespace

import pytest

import rlhf_kernels as rk
from rlhf_kernels.cli import main
from rlhf_kernels.integrations import openrlhf, slime, trl, verl

BOX = r"\boxed{8}"
# What opens the thinking, what closes it, and what ends the turn.
THINKING = {
    "Qwen": ("<think>", "</think>", "<|im_end|>"),
    "Mistral": ("[THINK]", "[/THINK]", "</s>"),
    "Seed": ("<seed:think>", "</seed:think>", "<seed:eos>"),
    "Kimi": ("◁think▷", "◁/think▷", "<|im_end|>"),
    "Gemma 4": ("<|channel>thought\n", "<channel|>", "<turn|>"),
    "MiniMax": ("<mm:think>", "</mm:think>", ""),
    "Hunyuan": ("<think:opensource>", "</think:opensource>", ""),
    "Cohere": ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>", "<|END_RESPONSE|>"),
    "gpt-oss": (
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant<|channel|>final<|message|>",
        "<|return|>",
    ),
    "gpt-oss without special tokens": ("analysis", "assistantfinal", ""),
}
# What follows a tool call up to the output, and from there up to the next reply.
TOOLS = {
    "DeepSeek": (
        "<｜end▁of▁sentence｜><｜tool▁outputs▁begin｜><｜tool▁output▁begin｜>",
        "<｜tool▁output▁end｜><｜tool▁outputs▁end｜>",
    ),
    "Mistral": ("</s>[TOOL_RESULTS]", "[/TOOL_RESULTS]"),
    "Gemma 4": ("<|tool_response>", "<tool_response|>"),
    "Search-R1": ("<information>", "</information>"),
    "Seed": ("<seed:eos><seed:bos>tool\n", "<seed:eos><seed:bos>assistant\n"),
    "Kimi": (
        "<|im_end|><|im_system|>tool<|im_middle|>",
        "<|im_end|><|im_assistant|>assistant<|im_middle|>",
    ),
    **{
        f"gpt-oss {name}": (
            f"<|call|><|start|>{name} to=assistant<|channel|>{channel}<|message|>",
            "<|end|><|start|>assistant<|channel|>final<|message|>",
        )
        for name, channel in [("functions.run", "commentary"), ("python", "analysis")]
    },
}


@pytest.fixture
def verdict(tmp_path, capsys):
    """The status, on which `grade`, the command and the four trainers' functions must agree."""

    def verdict(response, prompt="Go.", reference="8", **options):
        file = tmp_path / "in.jsonl"
        file.write_text(
            json.dumps({"prompt": prompt, "response": response, "ground_truth": reference})
        )
        flags = [f"--{name}={value}" for name, value in options.items()]
        assert main(["advantages", str(file), *flags]) == 0
        status = json.loads(capsys.readouterr().out)["status"]
        if not options:
            assert rk.grade([response], [reference], prompts=[prompt]).status == [status]

        sample = SimpleNamespace(prompt=prompt, response=response, label=reference)
        by_trl = {}
        [by_trl["acc"]] = trl.accuracy_reward(
            [response],
            prompts=[prompt],
            solution=[reference],
            log_metric=by_trl.__setitem__,
            **options,
        )
        for logs in (
            by_trl,
            verl.compute_score("", response, reference, {"question": prompt}, **options),
            asyncio.run(slime.reward(SimpleNamespace(reward_key="acc"), sample, **options)),
            openrlhf.reward_func([prompt + response], [prompt], [reference], **options)[
                "extra_logs"
            ],
        ):
            assert (logs["acc"], logs["no_answer"]) == (status == "correct", status == "no_answer")
        return status

    return verdict


@pytest.mark.parametrize("family", THINKING)
def test_thinking_is_not_graded(verdict, family):
    opening, closing, stop = THINKING[family]
    assert verdict(f"{opening}So {BOX}") == "no_answer"
    assert verdict(f"{opening}So {BOX}.{closing}Hard to say.{stop}") == "no_answer"
    assert verdict(f"{opening}So \\boxed{{7}}.{closing}Answer: 8{stop}") == "correct"
    formed = f"{opening}So.{closing}<answer>8</answer>{stop}"
    assert rk.grade([formed], [8]).well_formed.tolist() == [1]


@pytest.mark.parametrize("family", [name for name in THINKING if "without" not in name])
def test_the_prompt_may_open_the_thinking(verdict, family):
    opening, closing, stop = THINKING[family]
    assert verdict(f"So {BOX}", f"Go.{opening}\n") == "no_answer"
    assert verdict(f"So.{closing}{BOX}{stop}", f"Go.{opening}\n") == "correct"
    assert verdict(f"So {BOX}", f"Go.{opening}\n{closing}") == "correct"


def test_a_users_message_does_not_open_the_thinking():
    prompts = [[{"role": role, "content": "Begin with <think>"}] for role in ("user", "assistant")]
    assert rk.grade([BOX] * 2, [8] * 2, prompts=prompts).status == ["correct", "no_answer"]


@pytest.mark.parametrize("family", TOOLS)
def test_a_tools_output_is_not_graded(verdict, family):
    before, after = TOOLS[family]
    assert verdict(f"I will run it.{before}{BOX}") == "no_answer"
    assert verdict(f"I will run it.{before}{BOX}{after}Hard to say.") == "no_answer"
    assert verdict(f"I will run it.{before}\\boxed{{7}}{after}{BOX}") == "correct"


def test_gpt_oss_tools_without_special_tokens(verdict):
    call = (
        "analysisRun it.assistantcommentary to=functions.run{}functions.run to=assistantcommentary"
    )
    assert verdict(f"{call}{BOX}") == verdict(f"{call}{BOX}assistantfinalHard.") == "no_answer"
    assert verdict(f"{call}7assistantfinal{BOX}") == verdict(f"analysis gives {BOX}") == "correct"


def test_the_defaults_reach_every_caller_and_two_options_undo_them(verdict):
    for response, prompt, reference, now, before in [
        (r"\boxed{2^3}", "Go.", "8", "wrong", "correct"),
        (r"\boxed{x^2-9}", "Factor $x^2-9$.", "(x-3)(x+3)", "wrong", "correct"),
        ("#### 8", "Go.", "8", "correct", "no_answer"),
        (rf"{BOX}. Wait, that is wrong, so let me", "Go.", "8", "no_answer", "correct"),
        ("<answer>paris</answer>", "Go.", {"target": ["Rome", "Paris"]}, "correct", "correct"),
    ]:
        assert verdict(response, prompt, reference) == now
        assert verdict(response, prompt, reference, match="value", extract="tags") == before
