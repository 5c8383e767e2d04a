"""Activation by the variable, on copies of verl that are edited in place."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import verl

from tests.support.trainer_batches import ROOT

ALGORITHMS = "trainer/ppo/core_algos.py"
GRPO = "def compute_grpo_outcome_advantage("
SCRIPT = """
import json, sys
import verl
imported = [name for name in sys.modules if name.startswith(("verl.trainer", "verl.workers"))]

import numpy as np, torch
from tests.support import verl_trainer
from tools import trainer_changes
from verl.plugin.platform import get_platform
from verl.trainer.ppo import core_algos
from rlhf_kernels.integrations._swapping import is_replacement
from rlhf_kernels.integrations.verl._hooks import ADAPTER

def lowest(estimator):
    rows, config = verl_trainer.rollouts([9] * 16), verl_trainer.configuration(estimator)
    return verl_trainer.step(rows, config).metrics["critic/advantages/min"]

registry = core_algos.ADV_ESTIMATOR_REGISTRY
code = trainer_changes.read_installed("verl")
print(json.dumps({
    "imported": imported,
    "platform": type(get_platform()).__name__,
    "lowest": {name: lowest(name) for name in ("grpo", "gae", "rloo")},
    "replaced": [name for name, function in registry.items() if is_replacement(function)],
    "changes": trainer_changes.changes(ADAPTER.tested["fingerprints"], code),
    "source": code.sources["masked_whiten"],
}))
"""
PLUGIN = """
from verl.plugin.platform.platform_cuda import PlatformCUDA
from verl.plugin.platform.platform_manager import PlatformRegistry

@PlatformRegistry.register(platform="mine")
class Mine(PlatformCUDA):
    pass
"""


def edit(path, after, old, new):
    before, start, rest = path.read_text("utf-8").partition(after)
    assert old in rest
    path.write_text(before + start + rest.replace(old, new, 1), "utf-8")


def run(code, folder, **variables):
    variables |= {
        "VERL_USE_EXTERNAL_MODULES": "rlhf_kernels.integrations.verl.activate",
        "PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)]),
    }
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | variables, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("edited")
    package = shutil.copytree(Path(verl.__file__).parent, folder / "verl")
    edit(package / ALGORITHMS, GRPO, "scores, scores", "scores.clamp(min=0), scores")
    helpers = package / "utils/torch_functional.py"
    edit(helpers, "def masked_whiten(", "return whitened", "return whitened.clamp(min=0)")
    remark = '\n    """Words."""  # and more\n    "Words."\n    """'
    edit(package / ALGORITHMS, "def compute_rloo_outcome_advantage(", '\n    """', remark)

    (folder / "my_platform.py").write_text(PLUGIN)
    (metadata := folder / "my_platform-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: my_platform\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[verl.plugins]\nmine = my_platform\n")
    done = run(SCRIPT, folder, VERL_PLATFORM="mine")
    assert done.returncode == 0, done.stderr
    return {**json.loads(done.stdout.splitlines()[-1]), "log": done.stderr.splitlines()}


def test_activation_imports_no_trainer_and_leaves_the_platform_open(edited):
    assert edited["imported"] == []
    assert edited["platform"] == "Mine"


def test_an_edit_to_a_function_or_to_its_helper_holds(edited):
    assert edited["lowest"]["grpo"] == edited["lowest"]["gae"] == 0
    assert edited["lowest"]["rloo"] < 0


def test_the_others_are_replaced_whatever_their_comments(edited):
    others = {"rloo", "opo", "remax", "grpo_vectorized", "rloo_vectorized"}
    assert set(edited["replaced"]) == others


def test_one_line_names_each_function_that_is_left_alone(edited):
    assert len(edited["changes"]) == 6
    for name in edited["changes"]:
        assert sum(f"{name} is left alone" in line for line in edited["log"]) == 1
    (line,) = (line for line in edited["log"] if "compute_grpo_outcome_advantage" in line)
    assert "its code is not what rlhf-kernels has tested with verl 0.9.1" in line
    (line,) = (line for line in edited["log"] if "compute_gae_advantage_return" in line)
    assert "it uses masked_whiten" in line


def test_the_maintainers_command_finds_the_edits(edited):
    assert edited["changes"]["compute_gae_advantage_return"] == ["masked_whiten"]
    assert "whitened.clamp(min=0)" in edited["source"]
