"""OpenRLHF's reward function, loaded by its path and called as OpenRLHF does."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from rlhf_kernels import integrations

PATH = Path(integrations.__file__).parent / "openrlhf" / "reward.py"
spec = importlib.util.spec_from_file_location("reward_func", PATH)
module = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
reward_func = module.reward_func

GOOD = "<think>a</think><answer>6</answer>"
ASK, REPLY = "<|im_end|>\n<|im_start|>user\n", "<|im_end|>\n<|im_start|>assistant\n"
PROMPT = f"<s>Cafe\u0301 <|image_pad|>{ASK}1+5?{REPLY}{GOOD}{ASK}Like \\boxed{{6}} , 2*3?{REPLY}"


def graded(query, prompt, label="6", **options):
    logs = reward_func([query], [prompt], [label], **options)["extra_logs"]
    return tuple(logs[key].item() for key in ("acc", "format", "prompt_not_found"))


def test_loading_it_does_not_import_torch():
    script = f"import runpy, sys; runpy.run_path({str(PATH)!r}); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


def test_the_result_is_what_an_experience_is_built_from():
    result = reward_func([PROMPT + GOOD], [PROMPT], [6], format_weight=0.5)
    values = {"rewards": result["rewards"], "scores": result["scores"], **result["extra_logs"]}
    assert {key: torch.tensor([value]).tolist() for key, value in values.items()} == {
        "rewards": [1.5],
        "scores": [1],
        "acc": [1],
        "format": [1],
        "no_answer": [0],
        "bad_reference": [0],
        "prompt_not_found": [0],
    }
    result = reward_func([GOOD] * 3, [""] * 3, ["6", "7", ""])
    assert result["rewards"].tolist() == [1, 0, 0]
    assert result["extra_logs"]["bad_reference"].tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    "decoded",
    [
        PROMPT,
        PROMPT[12:],
        PROMPT[-60:],
        PROMPT.replace("e\u0301", "é"),
        PROMPT.replace("<|image_pad|>", "<|image_pad|>" * 64),
        PROMPT.replace("|>", "|> ").replace(" ,", ","),
    ],
    ids=["verbatim", "truncated", "mostly truncated", "normalised", "image", "spaces"],
)
def test_the_prompt_is_never_graded(decoded):
    assert graded(f"{decoded}{GOOD}<|im_end|>", PROMPT) == (1, 1, 0)
    assert graded(f"{decoded}No idea.<|im_end|>", PROMPT) == (0, 0, 0)
    assert graded(decoded, PROMPT) == (0, 0, 0)


def test_a_prompt_whose_end_was_normalised():
    assert graded(f"Like {GOOD}, café?{GOOD}", f"Like {GOOD}, cafe\u0301?") == (1, 1, 0)
    assert graded(f"Like {GOOD}, x2?", f"Like {GOOD}, x²?") == (0, 0, 0)


def test_nothing_is_paid_where_the_prompts_end_is_in_doubt():
    assert graded(PROMPT.replace("2*3?", "2*3<unk>") + GOOD, PROMPT) == (0, 0, 1)
    assert graded(GOOD, "Another prompt") == (0, 0, 1)


@pytest.mark.parametrize(
    "stop",
    [
        "",
        "</s>",
        "<|eot_id|>",
        "<end_of_turn>",
        "<\uff5cend\u2581of\u2581sentence\uff5c>",
        "<|end|>",
    ],
)
def test_the_stop_token_is_no_part_of_the_response(stop):
    assert graded(f"Go.{GOOD}{stop}", "Go.") == (1, 1, 0)
    assert graded(f"Go.#### 6{stop}", "Go.", extract="line") == (1, 0, 0)


def test_options():
    prompt = "Go.<think>\n"
    assert graded(f"{prompt}a</think><answer>6</answer>", prompt) == (1, 1, 0)
    assert graded(rf"{prompt}maybe \boxed{{6}}", prompt) == (0, 0, 0)
    assert graded(rf"{prompt}maybe \boxed{{6}}", prompt, think_prefilled=False) == (1, 0, 0)
    assert graded(r"<think>a</think>\boxed{6.01}", "", rtol=0.01, format="think") == (1, 1, 0)
    assert graded(r"\boxed{2*3}", "", match="exact") == (0, 0, 0)
    assert graded(GOOD, "", "VI", equivalent=lambda *pair: pair == ("6", "VI")) == (1, 1, 0)


def test_bad_input():
    with pytest.raises(TypeError, match="queries must be a sequence"):
        reward_func(GOOD, [""], [6])
    with pytest.raises(TypeError, match="prompts must hold strings, got list at query 0"):
        reward_func([GOOD], [[]], [6])
    with pytest.raises(ValueError, match=r"labels must have one entry per query \(1\), got 2"):
        reward_func([GOOD], [""], [6, 7])
    with pytest.raises(TypeError, match=r"labels must hold .* got dict at response 1"):
        reward_func([GOOD] * 2, [""] * 2, [6, {}])
