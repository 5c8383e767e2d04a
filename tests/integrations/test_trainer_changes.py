"""The records of the code that the adapters were tested with, and the command that reads them."""

import pytest

from rlhf_kernels.integrations._swapping import adapter_for
from tools import trainer_changes


@pytest.mark.parametrize("trainer", ["verl", "openrlhf", "trl"])
def test_the_record_is_of_the_installed_trainer(trainer):
    code, tested = trainer_changes.read_installed(trainer), adapter_for(trainer).tested
    assert tested == {"version": code.version, "fingerprints": code.fingerprints}
    assert trainer_changes.main([trainer]) == 0


def test_a_change_is_shown_with_what_it_costs(monkeypatch, capsys):
    release = trainer_changes.read_installed("verl")
    monkeypatch.setattr(trainer_changes, "read_release", lambda trainer, version: release)
    monkeypatch.setattr("verl.trainer.ppo.rollout_corr_helper.SAFETY_BOUND", 5.0)
    assert trainer_changes.main(["verl"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert lines[3:5] == ["-20.0", "+5.0"]
    assert "left alone: compute_offpolicy_metrics, for SAFETY_BOUND" in lines
    assert lines[-1] == "verl 0.9.1: 20 of 23 are as tested"
