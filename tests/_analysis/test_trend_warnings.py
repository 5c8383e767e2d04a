"""The report's warnings, on simulated runs."""

import re

import numpy as np
import pytest

from rlhf_kernels._analysis.data_sets import run_warnings
from rlhf_kernels.cli import main
from tests.support.commands import Page, write
from tests.support.runs import CASES, FAULTS, as_log, simulate


@pytest.mark.parametrize("is_log", [False, True])
@pytest.mark.parametrize("case", CASES, ids=lambda case: " + ".join(case) or "sound")
def test_each_fault_is_named_with_its_onset(case, is_log):
    # Only single responses can contradict their grades. A log shows the reward's fall.
    faults = {fault for fault in case if fault in FAULTS and not (is_log and "broken" in fault)}
    errors, wrong = [0], 0
    for seed in range(seeds := 10 if case else 40):
        columns, onset = simulate(seed, case, steps=60, prompts=32, when=(0.3, 0.8))
        raised = list(run_warnings(as_log(columns, 1) if is_log else columns, "tokens"))
        found = [one for fault in faults for one in raised if FAULTS[fault] in one.text]
        wrong += len(found) != len(faults) if FAULTS.keys() & case else bool(raised)
        errors += [abs(one.step - onset) for one in found]
        drifts = [one for one in raised if "stopped gaining" in one.text]
        assert set(drifts) <= set(found)
        for one in raised:
            check_numbers(one.text, columns)
    assert wrong <= seeds // 10
    assert np.percentile(errors, 75) <= 3


def check_numbers(text, columns):
    """Each figure is the mean of the steps that it names, and a move is in the stated direction."""
    figure = r"(-?[\d.,]+(?:e-\d+)?)(%?)(?: tokens)? \(steps? (\d+)(?: to (\d+))?\)"
    for clause in re.split(r", (?:while|without) ", text) if "contradicts" not in text else []:
        name, means = re.search("reward|accuracy|length|entropy|kl", clause.lower())[0], []
        for shown, percent, first, last in re.findall(figure, clause):
            rows = (columns["step"] >= int(first)) & (columns["step"] <= int(last or first))
            means.append(np.nanmean(columns[name][rows]) * (100 if percent else 1))
            assert float(shown.replace(",", "")) == pytest.approx(means[-1], rel=0.006)
        before, after = means
        assert "went" in clause or (after < before) == ("fallen" in clause)


def line(first, last):
    return lambda share: first + (last - first) * share


def curve(first, last):
    return lambda share: first * (last / first) ** share


def early(first, last):
    return lambda share: last + (first - last) * np.exp(-15 * share)


def late(first, last):
    return lambda share: np.interp(share, [0.5, 0.6], [first, last])


@pytest.mark.parametrize("steps", [20, 100, 1000])
@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        ({"reward": line(0.25, 0.71), "entropy": curve(0.5, 0.05)}, []),
        ({"reward": early(0.25, 0.71), "entropy": early(0.5, 0.05)}, []),
        ({"reward": early(0.25, 0.71), "entropy": curve(0.5, 0.05)}, []),
        ({"reward": early(0.25, 0.71), "entropy": line(0.5, 0.05)}, []),
        ({"reward": early(0.25, 0.71), "entropy": late(0.5, 0.05)}, ["entropy has fallen"]),
        ({"reward": line(0.3, 0.3), "entropy": curve(0.5, 0.05)}, ["entropy has fallen"]),
        ({"reward": early(0.25, 0.71), "kl": line(0, 0.08)}, []),
        ({"reward": early(0.25, 0.71), "kl": curve(0.01, 1)}, ["KL has risen"]),
        ({"reward": line(0.25, 0.6), "accuracy": line(0.72, 0.8)}, []),
        ({"reward": line(-0.7, 0.1), "accuracy": line(0.1, 0.16)}, []),
        ({"reward": line(0.55, 1), "accuracy": line(0.3, 0.3)}, ["without the accuracy"]),
        ({"reward": line(0.4, 0.4), "kl": curve(0.0005, 0.05)}, ["KL has risen"]),
        ({"reward": line(0.01, 0.48), "length": line(300, 2200)}, []),
        ({"reward": line(0.2, 0.7), "kl": line(0, 0.5)}, []),
        ({"reward": line(0.2, 0.2), "length": line(430, 19)}, ["length has fallen"]),
        ({"reward": early(0.05, 0.2), "length": early(430, 19)}, ["length has fallen"]),
        (
            {"reward": late(0.44, 0), "entropy": late(0.8, 12)},
            ["reward has fallen", "entropy has risen"],
        ),
        ({"reward": line(0.2, 0.7), "accuracy": line(0.002, 0.008)}, ["without the accuracy"]),
        ({"reward": line(0.2, 0.7), "accuracy": line(0.5, 0.2)}, ["while the reward rose"]),
        ({"reward": line(0.4, 0.4), "kl": curve(0.01, 1)}, ["KL has risen"]),
        ({"reward": line(0.4, 0.4), "kl": line(0.001, 0.1)}, ["KL has risen"]),
        ({"reward": line(0.4, 0.4), "accuracy": line(0.003, 0.001)}, []),
        ({"reward": late(-1, -3)}, ["reward has fallen"]),
        ({"reward": line(-3, -1), "entropy": curve(1, 0.1)}, []),
        ({"validation": late(5, 2)}, ["validation score has fallen"]),
        ({"entropy": late(1, 0.01)}, []),
    ],
)
def test_the_shapes_of_real_runs(shapes, expected, steps):
    names = ("reward", "accuracy", "validation", "length", "entropy", "kl")
    log = dict.fromkeys(names, np.full(steps, np.nan)) | {"step": np.arange(float(steps))}
    noise = np.random.default_rng(0).normal(1, 0.03, (len(shapes), steps))
    for (name, shape), factors in zip(shapes.items(), noise, strict=True):
        log[name] = shape(np.linspace(0, 1, steps)) * factors
    texts = [one.text for one in run_warnings(log, "tokens")]
    assert len(texts) == len(expected), texts
    for text, words in zip(texts, expected, strict=True):
        assert words in text


def test_the_onset_of_a_crash_that_ends_above_the_start():
    step = np.arange(200.0)
    log = dict.fromkeys(("accuracy", "validation", "length", "entropy", "kl"), np.nan * step)
    log |= {"step": step, "reward": np.interp(step, [0, 100, 140], [0, 0.7, 0.2])}
    (warning,) = run_warnings(log, "tokens")
    assert abs(warning.step - 100) <= 3


def steady(**changes):
    step = np.repeat(np.arange(40.0), 64)
    correct = np.arange(len(step)) % 2.0
    columns = {"step": step, "group": np.arange(len(step)) // 4, "answered": 1 + 0 * step}
    columns |= {"accuracy": correct, "reward": correct, "length": 99 + 0 * step}
    columns |= {"entropy": 1 + 0 * step, "kl": 0.1 + 0 * step, "validation": np.nan * step}
    columns |= {name: change(step, columns[name]) for name, change in changes.items()}
    return [alarm.text for alarm in run_warnings(columns, "tokens")]


def test_spikes_are_no_trend():
    assert steady(kl=lambda step, x: x * (1 + step / 40) * np.where(step % 13, 1, 1e6)) == []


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
    assert "length has risen since step 31, from 24.8 tokens" in text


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

    (text,) = steady(accuracy=lost, reward=lost)
    assert re.fullmatch(
        r"The accuracy has fallen since step 30, from 50% \(.*\) to 0% \(.*\)", text
    )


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
    assert quantities == [["accuracy"], ["length"], ["entropy"]]
    assert all(re.search(r"since step \d+.*, in ruined$", line) for line in lines)
    page = Page((tmp_path / "page").read_text(encoding="utf-8"))
    top = page.text[: page.text.index("Mean reward")].split("Warning: ")[1:]
    for line, shown in zip(lines, top, strict=True):
        assert shown.startswith(line)
        assert re.search(r"ruined at 2[789]: \\boxed", shown)
    assert r"\boxed{0.0}" in top[0]
    assert {"Length by step", "Entropy by step", "Accuracy against reward"} < set(page.charts)
