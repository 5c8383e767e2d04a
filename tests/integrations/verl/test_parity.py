"""verl's real functions in two fresh processes, with and without the environment variable."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tests.support.snippets import ROOT
from tests.support.verl_cases import BATCHES, CASES


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verl")
    torch.save(({name: make() for name, make in BATCHES.items()}, CASES), folder / "cases.pt")

    def run(modules):
        path = folder / f"results{modules}.pt"
        process = subprocess.run(
            [sys.executable, ROOT / "tests/support/verl_run.py", folder / "cases.pt", path],
            env={**os.environ, "VERL_USE_EXTERNAL_MODULES": modules, "OMP_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert process.returncode == 0, process.stderr
        return {**torch.load(path), "log": process.stderr}

    with ThreadPoolExecutor() as pool:
        return list(pool.map(run, ["rlhf_kernels.integrations.verl.activate", ""]))


def test_only_the_variable_activates_the_adapter(runs):
    ours, verl = runs
    assert ours["log"].count("is active in verl") == 1
    assert not verl["imported"]
    assert "is active in verl" not in verl["log"]


def test_no_case_was_left_to_verl(runs):
    assert "left to verl" not in runs[0]["log"]


@pytest.mark.parametrize("case", CASES)
def test_step_agrees(runs, case):
    ours, verl = (run["results"][case] for run in runs)
    inputs, _ = BATCHES[CASES[case][0]]()
    valid = inputs["response_mask"].bool()
    # verl's masked mean divides by a count plus 1e-8, in float32.
    # Its vectorized GRPO takes the statistics in float32, whatever the rewards are.
    is_narrow = ours["returns"].dtype == torch.float32 or "grpo_vectorized" in case
    tolerance = 2e-5 if is_narrow else 2e-7

    assert ours.keys() == verl.keys()
    assert ours["metrics"] == pytest.approx(verl["metrics"], rel=tolerance, abs=1e-8)
    assert list(map(type, ours["metrics"].values())) == list(map(type, verl["metrics"].values()))
    assert ours["beta"] == pytest.approx(verl["beta"], rel=1e-6)
    close = {"rtol": tolerance, "atol": tolerance}
    torch.testing.assert_close(ours["token_level_rewards"], verl["token_level_rewards"], **close)
    for name in ("advantages", "returns"):
        torch.testing.assert_close(ours[name], verl[name].where(valid, 0), **close)
        assert not ours[name][~valid].any()
    for name in inputs.keys() & verl.keys():
        assert torch.equal(ours[name], inputs[name])
