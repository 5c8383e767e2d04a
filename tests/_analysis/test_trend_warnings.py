"""The report's warnings, on simulated runs."""

import re

import numpy as np
import pytest

from rlhf_kernels._analysis.trend_warnings import trend_warnings
from rlhf_kernels.cli import main
from tests.support.commands import Page, write
from tests.support.runs import CASES, FAULTS, simulate


@pytest.mark.parametrize("faults", CASES, ids=lambda faults: " + ".join(faults) or "sound")
def test_each_fault_is_named_with_its_onset(faults):
    errors, wrong = [0], 0
    for seed in range(seeds := 10 if faults else 50):
        run = simulate(seed, faults, steps=60, prompts=32, when=(0.3, 0.8))
        raised = list(trend_warnings(run.columns, "tokens"))
        named = [fault for fault in FAULTS for one in raised if FAULTS[fault] in one.text]
        assert len(named) == len(raised)
        assert set(named) <= set(faults)
        wrong += named != list(faults)
        errors += [abs(one.step - run.onset) for one in raised]
    assert wrong <= seeds // 10
    assert np.percentile(errors, 75) <= 3


def steady(**changes):
    step = np.repeat(np.arange(40.0), 64)
    correct = np.arange(len(step)) % 2.0
    columns = {"step": step, "group": np.arange(len(step)) // 4, "answered": 1 + 0 * step}
    columns |= {"accuracy": correct, "reward": correct, "length": 99 + 0 * step}
    columns |= {"entropy": 1 + 0 * step}
    columns |= {name: change(step, columns[name]) for name, change in changes.items()}
    return [alarm.text for alarm in trend_warnings(columns, "tokens")]


def test_one_odd_step_is_no_trend():
    assert steady(length=lambda step, x: x * np.where(step == 39, 20, 1)) == []


@pytest.mark.parametrize("onset", [2, 38])
def test_a_run_that_was_ruined_at_once_or_just_now(onset):
    def times(factor):
        return lambda step, x: x * np.where(step < onset, 1, factor)

    texts = steady(length=times(6), entropy=times(0.1), accuracy=times(0), reward=times(0))
    assert [f"since step {onset}, " in text for text in texts] == [True] * 3


def test_length_that_runs_away_from_a_dip():
    (text,) = steady(
        length=lambda step, x: x * np.interp(step, [0, 10, 30, 34], [1, 0.25, 0.25, 2])
    )
    assert "from 25 to 198 tokens" in text


def test_correct_answers_may_all_earn_less_than_nothing():
    assert steady(accuracy=lambda _, x: 1 + 0 * x, reward=lambda _, x: -0.1 * x - 0.1) == []


def test_a_run_that_recovered_is_sound():
    assert steady(entropy=lambda step, x: x / np.where(abs(step - 15) < 5, 20, 1)) == []


def test_a_solved_task_may_have_no_entropy():
    def solved(step, x):
        return np.where(step > 9, 1, x)

    assert steady(entropy=lambda step, x: x * 0.8**step, accuracy=solved, reward=solved) == []


def test_accuracy_may_fall_with_the_reward():
    def lost(step, x):
        return x * (step < 30)

    expected = ["The accuracy has fallen since step 30, from 50% to 0%"]
    assert steady(accuracy=lost, reward=lost) == expected


def test_an_inverted_reward():
    (text,) = steady(reward=lambda _, x: 1 - x)
    assert "contradicts the grades since step 0: 1,280 of 1,280 wrong answers earn" in text


def rollouts(name, faults):
    columns = simulate(1, faults, steps=30, prompts=8, when=(0.5, 0.6)).columns
    rows = zip(*(columns[key].tolist() for key in columns), strict=True)
    for row in (dict(zip(columns, cells, strict=True)) for cells in rows):
        yield {
            "step": row["step"],
            "set": name,
            "prompt_id": row["group"],
            "response": rf"{name} at {row['step']:.0f}: \boxed{{{row['accuracy']}}}",
            "ground_truth": 1,
            "reward": row["reward"],
            "log_probs_policy": [-row["entropy"]] * (1 + int(row["length"] / 100)),
        }


def test_a_ruined_data_set_is_named_beside_its_responses(tmp_path, capsys):
    file = write([*rollouts("sound", ()), *rollouts("ruined", CASES[-1])], tmp_path / "run")
    assert main(["report", str(file), "--by", "set", "-o", str(tmp_path / "page")]) == 0
    lines = re.findall("^Warning: (.*)", capsys.readouterr().out, re.M)
    quantities = [re.findall("length|entropy|accuracy", line) for line in lines]
    assert quantities == [["length"], ["entropy"], ["accuracy"]]
    assert all(re.search(r"since step \d+.*, in ruined$", line) for line in lines)
    page = Page((tmp_path / "page").read_text(encoding="utf-8"))
    top = page.text[: page.text.index("Mean reward")].split("Warning: ")[1:]
    for line, shown in zip(lines, top, strict=True):
        assert shown.startswith(line)
        assert re.search(r"ruined at 2[789]: \\boxed", shown)
    assert r"\boxed{0.0}" in top[2]
    assert {"Length by step", "Entropy by step", "Accuracy against reward"} < set(page.charts)
