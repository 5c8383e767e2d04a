"""Our reward functions beside TRL's and OpenRLHF's own scorers, on their stock maths recipes."""

import asyncio
from types import SimpleNamespace

import pytest
import trl.rewards
from openrlhf.utils import extract_boxed_answer, grade_answer

from rlhf_kernels.integrations import openrlhf, slime
from rlhf_kernels.integrations.trl import accuracy_reward
from tests.support.stock_recipes import MATH, THINKING

PROMPT = "<|im_start|>user\nSolve it, and put it in \\boxed{}.<|im_end|>\n<|im_start|>assistant\n"


def by_openrlhf(response, reference):
    return grade_answer(extract_boxed_answer(response), reference)


@pytest.mark.parametrize(("response", "reference", "is_right"), MATH + THINKING)
def test_trl(response, reference, is_right):
    thinks = (response, reference, is_right) in THINKING
    theirs = trl.rewards.reasoning_accuracy_reward if thinks else trl.rewards.accuracy_reward
    call = {"completions": [[{"content": response}]], "solution": [f"${reference}$"]}
    assert accuracy_reward(**call, prompts=[PROMPT + "<think>\n" * thinks]) == [is_right]
    assert theirs(**call) == [is_right]


@pytest.mark.parametrize(("response", "reference", "is_right"), MATH)
def test_openrlhf(response, reference, is_right):
    ours = openrlhf.reward_func([f"{PROMPT}{response}<|im_end|>"], [PROMPT], [reference])
    assert ours["rewards"].item() == by_openrlhf(response, reference) == is_right
    assert ours["extra_logs"]["no_answer"].item() == (extract_boxed_answer(response) is None)


@pytest.mark.parametrize(("response", "reference", "is_right"), THINKING)
def test_slime(response, reference, is_right):
    """slime cannot be installed. Its scorer is DeepScaleR's, as OpenRLHF's is, after </think>."""
    sample = SimpleNamespace(prompt=f"{PROMPT}<think>\n", response=response, label=reference)
    theirs = by_openrlhf(response.partition("</think>")[2], reference)
    assert asyncio.run(slime.reward(SimpleNamespace(), sample)) == theirs == is_right
