"""verl's real functions: in a fresh process with the environment variable, and here without."""

import os
import subprocess
import sys

import pytest
import torch

from rlhf_kernels.integrations._swapping import is_replacement
from tests.support import verl_run
from tests.support.snippets import ROOT
from tests.support.verl_cases import BATCHES, CASES


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, batches = tmp_path_factory.mktemp("verl"), {name: x() for name, x in BATCHES.items()}
    torch.save((batches, CASES), folder / "cases.pt")
    variables = {"VERL_USE_EXTERNAL_MODULES": "rlhf_kernels.integrations.verl.activate"}
    process = subprocess.run(
        [sys.executable, "-m", verl_run.__name__, folder / "cases.pt", folder / "results.pt"],
        env=os.environ | variables | {"OMP_NUM_THREADS": "1"},
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert process.returncode == 0, process.stderr
    assert not is_replacement(verl_run.ray_trainer.apply_kl_penalty)
    ours = {"results": torch.load(folder / "results.pt"), "log": process.stderr}
    return ours, {"results": verl_run.results(batches, CASES)}


def test_the_variable_activates_the_adapter(runs):
    assert runs[0]["log"].count("is active in verl") == 1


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
