"""A short run of each training example, long enough to show that it learns.

Another CPU rounds differently, which acts as another seed. So the bounds hold for eight seeds.
"""

import json
import runpy
import sys
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
import torch

import rlhf_kernels as rk

EXAMPLES = Path(__file__).parents[2] / "examples"
PNG_SIGNATURE = b"\x89PNG"


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def column(rows, name):
    return [row[name] for row in rows if name in row]


def run(script, *flags):
    """In this process, since importing torch again would take as long as the training."""
    threads = torch.get_num_threads()
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLES)
        patch.setattr(sys, "argv", [script, *map(str, flags)])
        torch.set_num_threads(1)  # on a busy machine, more make these small models slower
        try:
            runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        finally:
            torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def grpo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grpo")
    run("grpo_equations.py", "--warm-start-steps", 600, "--steps", 15, "--out", folder)
    return folder


@pytest.fixture(scope="module")
def ppo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ppo")
    run("ppo_sentiment.py", "--steps", 2, "--compare-steps", "--out", folder)
    return folder


def test_the_demo_fits_on_a_screen(capsys):
    run("demo.py")
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80
    assert [line.split()[:2] for line in lines[-2:]] == [
        ["mean_kl", "0.5342"],
        ["updated_beta", "0.15"],
    ]


def test_grpo_learns_to_solve_held_out_equations(grpo):
    metrics = read_rows(grpo / "metrics.jsonl")
    accuracy, well_formed = (column(metrics, f"{x}/held out") for x in ("accuracy", "well_formed"))
    assert max(accuracy[1:]) > accuracy[0] + 0.1
    assert well_formed[-1] > well_formed[0] + 0.12


def test_grpo_changes_the_thinking_although_only_the_answer_is_paid(grpo):
    responses = column(read_rows(grpo / "rollouts.jsonl"), "response")
    has_both_steps = [";" in response for response in responses]
    assert fmean(has_both_steps[-128:]) > fmean(has_both_steps[:128]) + 0.25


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
    assert first["objective/4 small steps"] > 0.05
    assert 2 * first["update_kl/4 small steps"] < first["update_kl/one large step"]


def test_distillation_lowers_the_held_out_kl(tmp_path, capsys):
    run("distil_gpt2.py", "--steps", 2, "--length", 4, "--out", tmp_path)
    before, after = column(read_rows(tmp_path / "metrics.jsonl"), "teacher_kl/held out")
    assert after < 0.9 * before
    assert f"{before:.3f} before, {after:.3f} after" in capsys.readouterr().out


def test_the_tool_agent_learns_from_a_stale_sampler_and_split_rollouts(tmp_path):
    run("tool_agent.py", "--steps", 50, "--out", tmp_path)
    metrics = read_rows(tmp_path / "metrics.jsonl")
    # A rollout fills a second row only by opening two right pages.
    assert column(metrics, "rows")[0] < 1.05
    assert max(column(metrics, "rows")) > 1.3
    fresh, *stale = column(metrics, "sampler_kl")[:4]
    assert fresh < 1e-8
    assert min(stale) > 1e-4
    assert max(column(metrics, "rejected")) > 0


def test_runs_are_plotted_alone_and_together(grpo, ppo, tmp_path):
    run("plot_runs.py", grpo, ppo, "--out", tmp_path / "both.png")
    for plot in (grpo / "curves.png", ppo / "curves.png", tmp_path / "both.png"):
        assert plot.read_bytes().startswith(PNG_SIGNATURE)
