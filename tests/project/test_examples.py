"""The training examples, run as a user runs them."""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest

import rlhf_kernels as rk

EXAMPLES = Path(__file__).parents[1] / "examples"
PNG_SIGNATURE = b"\x89PNG"


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def column(rows, name):
    return [row[name] for row in rows if name in row]


def run(script, *flags):
    process = subprocess.run(
        [sys.executable, EXAMPLES / script, *flags],
        # On a busy machine, several threads make these small models slower.
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        encoding="utf-8",
    )
    assert process.returncode == 0, process.stderr[-3000:]


@pytest.fixture(scope="module")
def grpo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grpo")
    run("grpo_equations.py", "--out", folder)
    return folder


@pytest.fixture(scope="module")
def ppo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ppo")
    run("ppo_sentiment.py", "--steps", "2", "--compare-steps", "--out", folder)
    return folder


def test_grpo_learns_to_solve_held_out_equations(grpo):
    metrics = read_rows(grpo / "metrics.jsonl")
    accuracy = column(metrics, "accuracy/held out")
    # Another CPU rounds differently, which acts as another seed. Six seeds all end above 0.9.
    assert accuracy[0] < 0.4
    assert accuracy[-1] > 0.85
    assert column(metrics, "well_formed/held out")[-1] > 0.9


def test_grpo_changes_the_thinking_although_only_the_answer_is_paid(grpo):
    responses = column(read_rows(grpo / "rollouts.jsonl"), "response")
    has_both_steps = [";" in response for response in responses]
    assert fmean(has_both_steps[:128]) < 0.5
    assert fmean(has_both_steps[-128:]) > 0.85


def test_grpo_rollouts_reproduce_their_rewards(grpo):
    rows = read_rows(grpo / "rollouts.jsonl")
    grades = rk.grade(column(rows, "response"), column(rows, "ground_truth"))
    np.testing.assert_allclose(column(rows, "reward"), grades.correct + 0.2 * grades.well_formed)
    assert set(rk.group_stats(column(rows, "reward"), column(rows, "prompt_id")).size) == {8}


def test_ppo_starts_at_the_reference_and_leaves_it(ppo):
    first, second = read_rows(ppo / "metrics.jsonl")
    rows = read_rows(ppo / "rollouts.jsonl")
    log_probs = column(rows, "log_probs_policy"), column(rows, "log_probs_reference")
    kl = rk.sequence_kl(*log_probs).reshape(2, -1)
    # The sampler's log-probs and the reference's come from different forward passes.
    assert np.abs(kl[0]).max() < 0.01
    assert np.abs(kl[1]).max() > 0.1
    assert second["kl"] == pytest.approx(kl[1].mean(), abs=1e-4)
    assert second["beta"] < first["beta"]


def test_ppo_small_steps_gain_with_less_kl_than_one_large_step(ppo):
    first = read_rows(ppo / "metrics.jsonl")[0]
    assert first["objective/4 small steps"] > 0
    assert 2 * first["update_kl/4 small steps"] < first["update_kl/one large step"]


def test_the_tool_agent_learns_from_a_stale_sampler_and_split_rollouts(tmp_path):
    run("tool_agent.py", "--steps", "120", "--out", tmp_path)
    metrics = read_rows(tmp_path / "metrics.jsonl")
    success = column(metrics, "accuracy/held out")
    # Eight seeds all end above 0.97.
    assert success[0] < 0.05
    assert success[-1] > 0.8
    assert column(metrics, "rows")[-1] > 2
    fresh, *stale = column(metrics, "sampler_kl")[:4]
    assert fresh < 1e-8
    assert min(stale) > 1e-4
    assert max(column(metrics, "rejected")) > 0


def test_the_tool_agent_gets_nowhere_on_shuffled_rewards(tmp_path):
    run("tool_agent.py", "--steps", "50", "--shuffle-rewards", "--out", tmp_path)
    # By now a real run opens two right pages often enough to fill 1.5 rows or more.
    assert max(column(read_rows(tmp_path / "metrics.jsonl"), "rows")) < 1.05


def test_runs_are_plotted_alone_and_together(grpo, ppo, tmp_path):
    run("plot_runs.py", grpo, ppo, "--out", tmp_path / "both.png")
    for plot in (grpo / "curves.png", ppo / "curves.png", tmp_path / "both.png"):
        assert plot.read_bytes().startswith(PNG_SIGNATURE)
