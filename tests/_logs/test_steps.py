"""Logs of one row per step, as trainers and their users save them."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from tests.support.commands import write

pytestmark = pytest.mark.usefixtures("empty_folder")

# Step, reward, length, entropy, and the accuracy where there was a validation.
STEPS = [(1, 0.25, 100, 0.5, 0.2), (2, 0.5, 200, 0.25, None), (3, 0.75, 600, 0.75, 0.6)]
FIGURES = (
    "steps 1 to 3\n Mean reward 0.5\n Correct 40%\n Mean length in tokens 300\n Mean entropy 0.5"
)
VERL = ("critic/score/mean", "response_length/mean", "actor/entropy", "val-core/a/acc/mean@1")
OLD_VERL = ("critic/score/mean", "response_length/mean", "actor/entropy_loss", "val/test_score/a")
TRL = ("reward", "completions/mean_length", "entropy", "rewards/accuracy_reward/mean")
FLAGS = [f"--column={pair}" for pair in ("reward=r", "length=n", "entropy=h", "correct=eval")]


def entries(keys):
    for step, *cells in STEPS:
        yield step, {key: x for key, x in zip(keys, cells, strict=True) if x is not None}


def console(keys, start="", end="\n", number="{}"):
    lines = ["{'trainer': {'total_training_steps': 3}}\n", 'Saving "step:2"\n']
    for step, metrics in entries(keys):
        pairs = (f"{key}:{number.format(x)}" for key, x in metrics.items())
        lines += [f"{start}step:{step} - global_seqlen/min:7 - {' - '.join(pairs)}{end}"]
    return "".join(lines)


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


STATE = {"global_step": 3, "epoch": 0.5, "best_metric": None}
STATE["log_history"] = [
    metrics | {"step": step, "epoch": step / 6} for step, metrics in entries(TRL)
]
STATE["log_history"] += [{"step": 3, "epoch": 0.5, "train_runtime": 9.0}]
RAY = "\x1b[36m(TaskRunner pid=71)\x1b[0m "
LOGS = {
    "console": console(VERL),
    "older console": console(OLD_VERL),
    "under Ray": console(VERL, RAY),
    "with a time": console(VERL, "[2026-03-01 10:00:00] "),
    "with a progress bar": console(VERL, RAY, "\rTraining Progress:  33%|\u2588 | 1/3 [00:09]\r\n"),
    "NumPy's numbers": console(VERL, number="np.float64({})"),
    "after much else": "loading a shard\n" * 3000 + console(VERL),
    "with bytes that are no text": b"\xe2\x96 cut\n" + console(VERL).encode(),
    "UTF-16": console(VERL).encode("utf-16"),
    "gzipped": gzip.compress(console(VERL).encode()),
    "file logger": lines({"step": step, "data": metrics} for step, metrics in entries(VERL)),
    "trainer_state.json": json.dumps(STATE, indent=2),
    "as CSV": f"_step,{','.join(VERL)}\n1,.25,100,.5,.2\n2,.5,200,.25,\n3,.75,600,.75,.6",
    "its history alone": json.dumps(STATE["log_history"]),
}
TABLES = {
    "percent": "step,r,n,h,eval\n1,0.25,100,0.5,20\n2,0.5,200,0.25,\n3,0.75,600,0.75,60\n",
    "signs": "Step;r;n;h;eval\n1;0,25;100;0,5;20%\n2;0,5;200;0,25;\n3;0,75;600;0,75;60 %\n",
    "rows of their own": "step,r,n,h,eval\n1,,,,0.2\n1,0.25,100,0.5,\n2,0.5,200,0.25,\n"
    "3,0.75,600,0.75,\n3,,,,0.6\n",
    "lines": lines({"step": step, **x} for step, x in entries(["r", "n", "h", "eval"])),
    "settings first": lines([{"lr": 1e-6}, {"model": "m"}])
    + lines({"step": step, **x} for step, x in entries(["r", "n", "h", "eval"])),
    "newest first": "step,r,n,h,eval\n3,0.75,600,0.75,60\n2,0.5,200,0.25,\n1,0.25,100,0.5,20\n",
}


def save(content, name="log"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


@pytest.mark.parametrize("kind", LOGS)
def test_a_trainers_log_needs_no_flag(summary_of, run, kind):
    assert summary_of(save(LOGS[kind])).startswith(f"A log from log, {FIGURES}")
    assert "note" not in run.said


@pytest.mark.parametrize("kind", TABLES)
def test_any_table_of_steps(summary_of, run, kind):
    assert summary_of(save(TABLES[kind]), *FLAGS).startswith(f"A log from log, {FIGURES}")
    assert "note" not in run.said


def test_validation_sets_are_averaged_unless_one_is_named(summary_of):
    save("step:0 - val-core/a/acc/mean@1:0.2 - val-core/b/acc/mean@8:0.6 - val-aux/a/x/mean@1:9\n")
    assert "Correct 40%" in summary_of("log")
    assert "Correct 60%" in summary_of("log", "--column", "correct=val-core/b/acc/mean@8")


def test_a_validation_set_that_joins_later_is_left_out(summary_of):
    save("step:0 - val/test_score/a:0.7\nstep:5 - val/test_score/a:0.8 - val/test_score/b:0.1\n")
    assert "Accuracy went from 70% (step 0) to 80% (step 5)" in summary_of("log")


@pytest.mark.parametrize("sign", ["", "%"])
def test_a_key_that_says_percent(summary_of, sign):
    save(f"step,acc (%)\n1,0.3{sign}\n2,0.1{sign}\n")
    assert "from 0.3% (step 1) to 0.1% (step 2)" in summary_of("log", "--column=correct=acc (%)")


@pytest.mark.parametrize("mean", [1.4, -0.2])
def test_an_accuracy_reward_that_is_no_share_is_no_accuracy(summary_of, mean):
    assert "Correct" not in summary_of(write([{"step": 1, "reward": 1, TRL[3]: mean}]))


def test_trls_evaluations_count_to_the_last(summary_of):
    history = [{"step": step, "reward": step / 200} for step in range(1, 201)]
    history += [{"step": n, "eval_reward": 0.6 if n < 200 else 0.1} for n in range(10, 201, 10)]
    summary = summary_of(save(json.dumps({"log_history": history})))
    assert "Warning: The validation score has fallen since step 200" in summary


def test_the_states_of_several_checkpoints(summary_of):
    for last in (10, 5):
        history = [{"step": step, "reward": 1} for step in range(1, last + 1)]
        save(json.dumps({"log_history": history}), str(last))
    assert "steps 1 to 10\n" in summary_of("10", "5")


def test_a_validation_score_that_is_no_share_is_no_accuracy(summary_of):
    summary = summary_of(save("step:0 - val/test_score/a:-0.5\nstep:5 - val/test_score/a:0.75\n"))
    assert "Mean validation score 0.125" in summary
    assert "Correct" not in summary


def test_a_restart_undoes_the_steps_after_it(summary_of, run):
    rewards = [(1, 1), (2, 1), (3, 50), (4, 50), (5, 50), (3, 1), (4, 1)]
    summary = summary_of(write({"step": step, "reward": reward} for step, reward in rewards))
    assert "steps 1 to 4\n Mean reward 1\n" in summary
    assert "left out 3 earlier rows, of steps 3 to 5" in run.said


def test_a_resumed_run_may_have_several_logs(summary_of):
    def part(steps, reward):
        return "".join(f"step:{step} - critic/score/mean:{reward(step)}\n" for step in steps)

    save(part(range(1, 9), lambda step: 1 if step < 6 else 50), "b")
    save(part(range(6, 12), lambda _: 1), "a")
    assert "steps 1 to 11\n Mean reward 1\n" in summary_of("a", "b")


@pytest.mark.parametrize("order", ["step", "reward"])
def test_rewards_that_are_several_to_a_step_are_responses(summary_of, order):
    rows = [{"step": at // 4, "reward": at % 4} for at in range(40)]
    summary = summary_of(write(sorted(rows, key=lambda row: row[order])))
    assert summary.startswith("40 responses from in.jsonl, steps 0 to 9\n Mean reward 1.5\n")


def test_a_run_that_diverged(summary_of):
    values = [1, 1, "nan", "-inf", "nan", "nan"]
    save("".join(f"step:{n} - critic/score/mean:{x}\n" for n, x in enumerate(values)))
    assert "Mean reward 1\n" in (summary := summary_of("log"))
    assert (
        "Warning: Reward has no finite value after step 1, though the log goes on to 5" in summary
    )


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (TABLES["percent"], [], "log: a log of steps, with no reward among the keys 'step', 'r'"),
        (TABLES["percent"], ["--column=reward=x"], "log: no row has a value for 'x', among"),
        (TABLES["percent"], ["--column=correct=n"], "line 3: n is 200, which is no share or perc"),
        (f"{RAY}starting\n", [], "log: is a console's output, but has no line 'step:N"),
        ('{"log_history": [1]}', [], "log: line 1: log_history must be a list of objects"),
        ("step,reward\n1,0.5\n2,high\n", [], "log: line 3: reward must be a number"),
    ],
)
def test_what_cannot_be_read_is_refused(refusal, content, flags, cause):
    assert cause in refusal("report", save(content), *flags)


def test_a_log_is_not_mixed_with_responses(refusal):
    responses = write([{"step": 1, "response": "a", "reward": 1}])
    assert "log is a log of steps, but in.jsonl" in refusal(
        "report", save(console(VERL)), responses
    )


def test_a_long_run_gives_a_small_page(report):
    random = np.random.default_rng(0)
    table = np.column_stack([np.arange(50_000), random.random((50_000, 5))])
    header = "step,reward,length,entropy,kl,acc"
    np.savetxt("log", table, "%g", ",", header=header, comments="")
    summary, page = report("log")
    assert "Warning" not in summary
    assert len(page.charts) >= 5
    assert Path("out.html").stat().st_size < 10**6


def test_a_logs_keys_stay_text(report):
    key = "<script>$x^$"
    _, page = report(write({"step": n, "reward": n, key: 2} for n in (1, 2)), "--metric", key)
    assert f"{key} went from 2 (step 1) to 2 (step 2)" in page.text
    assert "script" not in {tag["tag"] for tag in page.tags}
