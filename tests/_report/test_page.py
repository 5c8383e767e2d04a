"""The report: its figures, its warnings, and a page that holds only what we wrote."""

import gzip
import lzma
from pathlib import Path

import pytest

from rlhf_kernels._rollouts import rows as gathering
from rlhf_kernels.cli import main
from tests.support.commands import write

pytestmark = pytest.mark.usefixtures("empty_folder")

EXAMPLES = Path(__file__).parents[2] / "examples"


def rollout(step, reward, kl):
    log_probs = {"log_probs_policy": [-1.0], "log_probs_reference": [-1.0 - kl]}
    return {"step": step, "prompt": "p", "reward": reward, **log_probs}


def test_the_sentiment_rollouts(report):
    summary, page = report(EXAMPLES / "sentiment.jsonl", "--beta", 0.1, "--kl-target", 0.2)
    for line in ("256 responses", "Mean KL 0.5342", "Next beta 0.15", "2.7 times the target"):
        assert line in summary
    assert len(page.charts) == 8
    assert "of 3,231 tokens moved outside 0.8 to 1.2" in page.text
    assert "Format failures: needs a response column with <think>" in page.text
    links = [tag[key] for tag in page.tags for key in ("src", "href") if key in tag]
    assert [link[:19] for link in links] == ["data:image/svg+xml;"] * 8


def test_the_math_rollouts_are_graded(report):
    summary, page = report(EXAMPLES / "math.jsonl")
    assert "Warning: 71% of groups have equal rewards" in summary
    assert "KL: needs log_probs_policy and log_probs_reference" in summary
    assert "Correct 35%" in summary
    assert "2 of 96 responses are not one <think> block" in page.text


def test_a_folder_of_steps(report, monkeypatch):
    monkeypatch.setattr(gathering, "CHUNK_BYTES", 1)
    write([rollout(9, 1, 0.0), rollout(9, 0, 0.25)], "9.jsonl")
    write([rollout(10, 2, 1.0), rollout(10, 2, 3.0), rollout(10, None, 2.0)], "10.jsonl")
    write([{"step": 9, "reward": 100}], "metrics.jsonl")
    summary, page = report(".", "9.jsonl", "--beta", 1, "--kl-target", 1, "--factor", 2)
    for line in ("5 responses from 2 files", "steps 9 to 10", "Mean reward 1.25", "Next beta 2"):
        assert line in summary
    assert "Warning: The KL penalty is 85% of the reward" in summary
    assert "Warning: 1 of 5 responses have no reward" in summary
    assert [page.charts[at] for at in (0, 4)] == ["Reward by step", "KL by step"]
    assert "1 of 2 groups have equal rewards" in page.text
    assert "Highest KL Step 10 Reward 2 KL 3 Tokens 1 Entropy 1 10.jsonl: line 2" in page.text
    assert "Lowest reward Step 9 Reward 0 KL 0.25 Tokens 1 Entropy 1 9.jsonl: line 2" in page.text


def test_ratios_outside_the_band(report):
    row = {"log_probs_policy": [0, -0.1, 0, -300], "log_probs_updated": [0, 0, -0.3, 0]}
    summary, _ = report(write([row]))
    assert "Warning: 50% of tokens have a ratio outside the clip band" in summary


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        ("<answer>6</answer>", "no <think>"),
        ("<think>a", "thinking never ends"),
        ("<think>a</think>6", "no <answer>"),
        ("<think>a</think><answer>6", "answer never ends"),
        ("<think>a</think><answer>6</answer><answer>5</answer>", "a tag is repeated"),
        ("<answer>6</answer><think>a</think>", "tags out of order"),
        ("<think> </think><answer>6</answer>", "empty thinking"),
        ("<think>a</think><answer></answer>", "empty answer"),
        ("<think>a</think><answer>6</answer> bye", "text outside the tags"),
    ],
)
def test_format_failures_by_cause(summary_of, response, cause):
    summary = summary_of(write([{"response": response}]))
    assert f"100% of responses break the format, most often: {cause}\n" in summary


@pytest.mark.parametrize(
    ("response", "line"),
    [
        ("<think>a</think>It is 6.", "Format failures 0%"),
        ("<think>a</think> ", "most often: empty answer"),
        ("so <think>a</think>6", "most often: text outside the tags"),
    ],
)
def test_the_think_format(summary_of, response, line):
    assert line in summary_of(write([{"response": response}]), "--format", "think")


def test_prefilled_thinking(report):
    split = {"role": "assistant", "reasoning_content": "a", "content": "<answer>6</answer>"}
    whole = "a</think><answer>6</answer>"
    responses = [whole, [split], [{**split, "content": whole}]]
    summary, _ = report(write([{"response": one} for one in responses]), "--think-prefilled")
    assert "Format failures 0%" in summary


def test_users_text_stays_text(report):
    text = '</pre><script>alert(1)</script><iframe src="x"> {{ 7 * 7 }} &amp;'
    row = {"reward": 1e20, "prompt": text, "response": f"{text}\ud800{'x' * 5000}the end"}
    _, page = report(write([row], "<marquee>.jsonl"))
    assert not {"script", "iframe", "marquee"} & {tag["tag"] for tag in page.tags}
    assert page.text.count(text) == 4
    assert "characters left out" in page.text
    assert "xthe end" in page.text


def test_data_sets_and_metrics(report):
    name = "<b>$x^$ \u6570"
    rows = [
        {"step": step, "reward": step, "info": {"set": one, "<i>calls": calls}}
        for step in (1, 2)
        for one, calls in ((name, 3), (name, None), ("b", 6))
    ]
    summary, page = report(write(rows), "--by", "info.set", "--metric", "info.<i>calls")
    assert "Mean info.<i>calls 4.5\n" in summary
    assert page.charts == ["Reward by step", "info.<i>calls by step"]
    assert f"{name}41.53 b21.56" in page.text


def test_length_and_entropy_are_of_the_unmasked_tokens(report):
    summary, _ = report(write([{"log_probs_policy": [-1, -9, -2], "loss_mask": [1, 0, 1]}]))
    assert "Mean length in tokens 2\n Mean entropy 1.5\n" in summary


@pytest.mark.parametrize("response", ["<think>a</think>Answer: 6", "<answer>print(6)</answer>"])
def test_logged_figures_stand_in_for_tokens_and_grades(report, response):
    row = {"response": response, "ground_truth": "6", "reward": 1, "acc": True}
    summary, _ = report(write([{**row, "response_length": 7, "entropy": [0.5, 0]}]))
    assert "Warnings about trends: needs two steps" in summary
    assert "Correct 100%\n Mean length in tokens 7\n Mean entropy 0.25\n" in summary


def test_files_with_different_columns(report):
    write([rollout(1, 1, 0.5), rollout(2, 1, 0.5)])
    summary, _ = report("in.jsonl", write([{"reward": 4}], "other.jsonl"), "--beta", 0.1)
    for line in ("Mean reward 2\n", "Mean KL 0.5\n", "needs --kl-target", "needs two or more"):
        assert line in summary


@pytest.mark.parametrize(("response", "truth"), [("It is 6", "6"), (r"\boxed{6}", {"tests": [6]})])
def test_a_run_that_grades_in_its_own_way_is_not_called_wrong(report, response, truth):
    summary, _ = report(write([{"response": response, "ground_truth": truth, "reward": 1}]))
    assert "Mean reward 1\n" in summary
    assert "Correct" not in summary


def test_grading_that_finds_no_answers_says_so(report):
    summary, _ = report(write([{"response": "#### 6", "ground_truth": "6"}]), "--extract", "tags")
    assert "Warning: 100% of responses have no <answer> block or \\boxed{} to grade" in summary
    assert "--extract line" in summary
    assert "Correct 100%" in report("in.jsonl")[0]


def test_a_folder_names_all_that_it_does_not_read(run):
    write([rollout(1, 1, 0)], "1.jsonl")
    Path("2.jsonl.xz").write_bytes(lzma.compress(Path("1.jsonl").read_bytes()))
    Path("3.ndjson.gz").write_bytes(gzip.compress(Path("1.jsonl").read_bytes()))
    Path("4.jsonl").symlink_to("nowhere")
    Path("later").mkdir()
    assert run("report", ".", "-o", "out.html").startswith("2 responses from 2 files")
    assert "left out '2.jsonl.xz', '4.jsonl', 'later'" in run.said


def test_a_folder_leaves_out_our_own_output_and_says_so(capsys):
    assert main(["advantages", write([rollout(1, 1, 0), rollout(1, 0, 0)]), "-o", "a.jsonl"]) == 0
    Path("b.jsonl.gz").write_bytes(gzip.compress(Path("a.jsonl").read_bytes()))
    write([{"index": 0, "group": 0, "reward": 1}] * 2)
    write([{"learning_rate": 1}], "config.json")
    assert main(["report", ".", "-o", "out.html"]) == 0
    printed = capsys.readouterr()
    assert printed.out.startswith("2 responses from in.jsonl")
    assert "left out 'a.jsonl', 'b.jsonl.gz', 'config.json'" in printed.err
