"""`rlhf-kernels eval`, against counting by hand."""

import itertools
import json
from collections import Counter
from statistics import mean

import numpy as np
import pytest

from rlhf_kernels._analysis.intervals import interval
from tests.support.commands import write

pytestmark = pytest.mark.usefixtures("empty_folder")


def boxed(label, answers, truth="1", **more):
    rows = [{"response": rf"\boxed{{{answer}}}" if answer else "?"} for answer in answers]
    return [{"prompt_id": label, "ground_truth": truth, **row, **more} for row in rows]


@pytest.fixture
def evaluate(run):
    return lambda rows, *flags: json.loads(run("eval", write(rows), "--json", *flags))


def test_against_every_draw_of_k(evaluate):
    random = np.random.default_rng(0)
    sets = {name: random.integers(1, 4, (n, 6)).tolist() for name, n in (("a", 9), ("b", 4))}
    rows = [r for s, p in sets.items() for at, one in enumerate(p) for r in boxed(at, one, set=s)]
    result = evaluate(rows, "--k", "1,3", "--by", "set")
    assert list(result) == ["all", "by"]
    for name, prompts in (*sets.items(), ("all", sets["a"] + sets["b"])):
        summary = result["by"].get(name, result["all"])
        assert list(summary) == [
            "responses",
            "prompts",
            "no_answer",
            "pass@1",
            "pass@3",
            "majority",
        ]
        assert (summary["responses"], summary["prompts"]) == (6 * len(prompts), len(prompts))
        expected = {"majority": mean(Counter(one).most_common(1)[0][0] == 1 for one in prompts)}
        for k in (1, 3):
            draws = [draw for one in prompts for draw in itertools.combinations(one, k)]
            expected[f"pass@{k}"] = mean(1 in draw for draw in draws)
        for key, value in expected.items():
            assert summary[key]["value"] == pytest.approx(value)
            assert 0 <= summary[key]["low"] < summary[key]["high"] <= 1
            assert summary[key]["low"] <= value <= summary[key]["high"]


def test_prompts_weigh_alike_and_equal_answers_vote_together(evaluate, run):
    rows = boxed(0, ["2", "1", r"\frac22", None]) + boxed(1, [None]) + boxed(2, ["1"], truth=None)
    summary = evaluate(rows, "--k", "1,2,5")["all"]
    values = [summary[key]["value"] for key in ("pass@1", "pass@2", "pass@5", "majority")]
    assert values == [0.25, pytest.approx(5 / 6), None, 0.5]
    assert "pass@2 leaves out 1 of 2 prompts" in run.said
    assert "left out 1 response with no ground truth" in run.said
    assert summary["no_answer"] == 2
    assert "counted as wrong: 2 responses with no <answer>" in run.said


def test_the_table(run):
    rows = [r for step in (10, 9) for r in boxed(0, ["1", str(step - 8)] * 8, step=step)]
    table = [" ".join(line.split()) for line in run("eval", write(rows), "--by=step").splitlines()]
    assert table[0] == "step responses prompts no_answer pass@1 pass@8 pass@16 majority"
    starts = ["9 16 1 0 100.0% (", "10 16 1 0 50.0% (", "all 32 2 0 75.0% ("]
    assert [line[: len(start)] for line, start in zip(table[1:], starts, strict=True)] == starts


@pytest.mark.parametrize(
    ("row", "flags"),
    [
        ({"reward": 1}, ["--column", "correct=reward"]),
        ({"reward": 0.3, "acc": True}, []),
        ({"correct": "True"}, []),
        ({"is_correct": 1, "response": "It is 1", "ground_truth": "1"}, []),
        ({"ok": 1, **boxed(0, "2")[0]}, ["--column", "correct=ok"]),
    ],
)
def test_a_files_own_verdicts(evaluate, run, row, flags):
    summary = evaluate([{"prompt": "p", **row}], *flags)["all"]
    assert (summary["pass@1"]["value"], summary["majority"]["value"]) == (1, None)
    assert "not graded, so have no majority" in run.said


def test_grades_beat_a_reward(evaluate, run):
    assert evaluate(boxed(0, "11", reward=0))["all"]["pass@1"]["value"] == 1
    assert "reward disputes 2 grades" in run.said


def test_a_format_reward_is_no_verdict(evaluate):
    row = {"prompt": "p", "completion": "a", "advantage": 0, "accuracy_reward": 0}
    assert evaluate([row | {"format_reward": 1}] * 2)["all"]["pass@1"]["value"] == 0


@pytest.mark.parametrize("by", ["data_source", "step"])
def test_each_data_set_is_judged_in_its_own_way_whatever_the_table_is_by(evaluate, by):
    rows = boxed(0, "11", data_source="a", acc=1, step=1)
    rows += boxed(1, [None], data_source="a", acc=1, step=2)
    rows += boxed(2, [None], data_source="b", acc=1, step=2)
    assert evaluate(rows)["all"] == evaluate(rows, "--by", by)["all"]
    assert evaluate(rows)["all"]["pass@1"]["value"] == pytest.approx(2 / 3)


def test_a_data_set_without_references_is_not_left_out_in_silence(refusal):
    rows = boxed(0, "2", data_source="a", reward=1) + boxed(1, "2", None, data_source="b", reward=1)
    assert "line 2: no verdict" in refusal("eval", write(rows))


def run_of(keys, *stretches):
    """One response a prompt and step, from (count, answer, the value under `keys`)."""
    cells = [(answer, own) for count, answer, own in stretches for _ in range(count)]
    return [
        boxed(step, [answer], step=step, **dict.fromkeys(keys.split(), own))[0]
        for step, (answer, own) in enumerate(cells)
    ]


TWO_SETS = [
    *(boxed(at, "1", data_source="a", acc=0)[0] for at in range(3)),
    *boxed(3, "2", data_source="b", acc=1),
]


@pytest.mark.parametrize(
    ("rows", "flags", "share"),
    [
        pytest.param(
            run_of("acc", (2, "1", 1), (1, "2", 1), (1, "2", 0)), [], 0.5, id="few missed"
        ),
        pytest.param(
            run_of("acc", (1, "1", 1), (2, "2", 1), (1, "2", 0)), [], 0.75, id="most missed"
        ),
        pytest.param(
            run_of("reward", (30, None, 1), (20, "1", 1)), [], 0.4, id="answers come late"
        ),
        pytest.param(run_of("acc reward", (1, "1", 0), (3, None, 0)), [], 0.25, id="few answers"),
        pytest.param(
            run_of("ok", (1, "1", 0), (3, "1", 1)), ["--column=correct=ok"], 0.75, id="named"
        ),
        pytest.param(TWO_SETS, [], 1, id="sets together"),
        pytest.param(TWO_SETS, ["--by=data_source"], 1, id="sets apart"),
    ],
)
def test_the_report_agrees(evaluate, summary_of, rows, flags, share):
    assert evaluate(rows, *flags)["all"]["pass@1"]["value"] == share
    assert f"Correct {share:.0%}\n" in summary_of("in.jsonl", *flags)


def test_unread_answers_with_a_reward_that_is_no_verdict(refusal):
    file = write([{"response": "#### 1", "ground_truth": "1", "reward": 1.2}])
    assert "--extract line" in refusal("eval", file, "--extract", "tags")


def test_unread_answers_are_pointed_out(evaluate, run):
    rows = [{"response": "#### 1", "ground_truth": "1"}] * 2
    assert evaluate(rows, "--extract", "tags")["all"]["pass@1"]["value"] == 0
    assert "--extract line" in run.said
    assert "2 responses have no prompt_id or prompt, and count as a prompt each" in run.said
    assert evaluate(rows)["all"]["pass@1"]["value"] == 1


@pytest.mark.parametrize(
    ("row", "flags", "cause"),
    [
        ({"reward": 1}, [], "no verdict"),
        ({"reward": 0.5}, ["--column=correct=reward"], "reward is 0.5, which is neither"),
        ({"acc": 40}, ["--column=correct=acc"], "acc is 40, which is neither"),
    ],
)
def test_without_a_verdict(refusal, row, flags, cause):
    message = refusal("eval", write([{"prompt": "p", **row}]), *flags)
    assert f"line 1: {cause}" in message
    assert "--column correct=KEY" in message


@pytest.mark.parametrize(("prompts", "size"), [(10, 1), (30, 8), (500, 4)])
@pytest.mark.parametrize("shape", [(0.3, 0.3), (0.1, 2), (9, 9)])
def test_the_interval_covers(prompts, size, shape):
    random = np.random.default_rng(0)
    shares = random.binomial(size, random.beta(*shape, (1000, prompts))) / size
    low, high = np.transpose([interval(one) for one in shares])
    truth = shape[0] / sum(shape)
    assert np.mean((low <= truth) & (truth <= high)) > 0.93
    if prompts == 500:
        assert (
            np.mean(high - low) < 1.1 * np.ptp(np.percentile(shares.mean(1), [2.5, 97.5])) + 0.004
        )
