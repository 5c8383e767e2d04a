"""`compute_score` beside verl's own scorer, in its reward manager, and in its majority vote."""

import asyncio
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from verl import DataProto
from verl.experimental.reward_loop.reward_manager.naive import NaiveRewardManager
from verl.trainer.ppo.metric_utils import process_validation_metrics
from verl.utils.reward_score import default_compute_score

from rlhf_kernels.integrations.verl import compute_score
from tests.support.stock_recipes import DAPO, GSM8K, MATH

SEARCH = [
    (f"<think>a</think><answer> {name} </answer>", {"target": np.array(["Paris"])}, name == "paris")
    for name in ("paris", "Rome")
]
RECIPES = {
    "openai/gsm8k": GSM8K,
    "math_dapo": DAPO,
    "DigitalLearningGmbH/MATH-lighteval": MATH,
    "hiyouga/geometry3k": [(f"<think>a</think>{one}", *rest) for one, *rest in MATH],
    "searchR1_nq": SEARCH,
}


@pytest.mark.parametrize(
    ("source", "response", "reference", "is_right"),
    [(source, *case) for source, cases in RECIPES.items() for case in cases],
)
def test_stock_recipes(source, response, reference, is_right):
    theirs = default_compute_score(source, response, reference)
    assert ((theirs["score"] if source == "math_dapo" else theirs) > 0.5) == is_right
    assert compute_score(source, response, reference)["score"] == is_right


ECHO = [{"role": "user", "content": "Factor $x^2-9$."}]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"extra_info": {"index": 0, "question": 7, "prompt": [1]}}, 1),
        ({"extra_info": {"question": ECHO[0]["content"]}}, 0),
        ({"extra_info": {}, "tool_extra_fields": {"raw_prompt": np.array(ECHO)}}, 0),
    ],
)
def test_the_reward_manager_passes_the_prompt_that_it_has(columns, expected):
    columns |= {"data_source": "math", "reward_model": {"ground_truth": "(x-3)(x+3)"}}
    tokens = dict.fromkeys(["responses", "attention_mask"], torch.ones(1, 1, dtype=torch.long))
    data = DataProto.from_dict(tokens, {name: [cell] for name, cell in columns.items()})
    tokenizer = SimpleNamespace(decode=lambda *_, **__: r"\boxed{x^2-9}")

    async def run():
        return await NaiveRewardManager(None, tokenizer, compute_score).run_single(data)

    assert asyncio.run(run())["reward_score"] == expected


def test_validation_logs_the_share_without_an_answer():
    column = [compute_score("math", one, 6)["no_answer"] for one in ("6", "#### 6", "#### 7", "")]
    metrics = process_validation_metrics(["math"] * 4, ["prompt"] * 4, {"no_answer": column})
    assert metrics["math"]["no_answer"]["mean@4"] == 0.5


def results(answers, reference, **options):
    return [
        compute_score("math", f"<answer>{answer}</answer>", reference, with_pred=True, **options)
        for answer in answers
    ]


def preds(answers, reference, **options):
    """Through a NumPy array, as verl carries them."""
    return np.array([one["pred"] for one in results(answers, reference, **options)]).tolist()


def test_verl_votes_on_the_value():
    def accuracy(scores):
        columns = {key: [one[key] for one in scores] for key in ("acc", "pred") if key in scores[0]}
        return process_validation_metrics(["math"] * 4, ["prompt"] * 4, columns)["math"]["acc"]

    scores = results(["0.5", r"\frac12", "2/4", ""], "1/2")
    by_value = accuracy(scores)
    assert by_value["mean@4"] == 0.75
    # Three or four of four draws are right, or two are and one of them comes first.
    assert by_value["maj@4/mean"] == pytest.approx((81 + 108 + 54 / 2) / 256, abs=0.03)
    assert "maj@4/mean" not in accuracy([compute_score("math", "<answer>6</answer>", 6)] * 4)


CLASSES = {
    "1/2": ["0.5", "1/2", r"\frac12", r"\dfrac{2}{4}"],
    "6": ["6", "$6$", "6.0", r"2 \cdot 3", "3!"],
    "1000": ["1000", "1,000", "10^3"],
    "0.5x": ["0.5x", "0.5 x"],
    r"\sqrt2": [r"\sqrt{2}", "√2"],
    "(1,2)": ["(1, 2)", r"\left(1,2\right)"],
    "(2,1)": ["(2, 1)"],
    "x^2": ["x^{2}", "x²"],
    "X^2": ["X^2"],
    "5cm": ["5 cm", "$5cm$"],
    "5 m": ["5 m"],
    "5m": ["5m"],
    "23": ["23"],
    "2 3": ["2 3"],
    "1/0": ["1/0"],
    "": ["", " "],
}


@pytest.mark.parametrize("reference", ["77", None])
def test_equal_wrong_answers_share_a_spelling(reference):
    for spelling, answers in CLASSES.items():
        assert preds(answers, reference) == [spelling] * len(answers)


def test_right_answers_are_spelled_as_the_reference_they_equal():
    assert preds(["2√3", r"x = \sqrt{12}", "12^{1/2}"], r"2\sqrt{3}") == [r"2\sqrt3"] * 3
    assert preds(["5.0", "6", "x = 5"], ["5", "6"]) == ["5", "6", "5"]
    near = preds(["100", "100.5", "99.5", "102"], 100, rtol=0.01)
    assert near == ["100", "accepted: 201/2", "accepted: 199/2", "102"]


def test_a_right_and_a_wrong_answer_never_share_a_spelling():
    assert preds(["6", "2*3"], 6, match="exact") == ["6", "rejected: 6"]
    lenient = preds(["x!!", "x! !", "accepted: x!!"], 6, equivalent=lambda a, _: a == "x!!")
    assert lenient == ["accepted: x!!", "x! !", "rejected: accepted: x!!"]


def test_long_and_unprintable_answers_stay_short_and_apart():
    answers = ["6", "6\0", "\ud800", "9" * 100_000, "9" * 100_001, "9^{9^9}", "2^{9999}"]
    spellings = preds(answers, 6)
    assert len(set(spellings)) == len(answers)
    assert max(map(len, spellings)) < 100
