import gc
import importlib.util
import json
import os
from pathlib import Path

import pytest
from hypothesis import settings

import rlhf_kernels as rk
from rlhf_kernels import _core

pytest_plugins = ["tests.support.commands"]

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

# Beside torch's million objects, Python's default would spend a tenth of the run on collections.
gc.set_threshold(100_000)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=rk.build_info()["simd_available"])
def simd(request):
    """Runs the test on every instruction set that this CPU has."""
    before = rk.build_info()["simd"]
    assert _core.select_simd(request.param)
    yield request.param
    _core.select_simd(before)


# The wheels and the emulated CPUs are tested without torch.
RUNNERS = list(rk.build_info()["simd_available"])
if importlib.util.find_spec("torch"):
    RUNNERS.append("torch")


@pytest.fixture(params=RUNNERS)
def runner(request, monkeypatch):
    """Runs a test of logits on every instruction set, and through the code for other devices."""
    before = rk.build_info()["simd"]
    if request.param == "torch":
        import torch

        from rlhf_kernels._torch.tile_kernels import OnDevice

        on_cpu = OnDevice(torch.device("cpu"))
        monkeypatch.setattr("rlhf_kernels._logits.batch.runner_for", lambda _: on_cpu)
    else:
        assert _core.select_simd(request.param)
    yield request.param
    _core.select_simd(before)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr("rlhf_kernels._logits.grid.TILE_ROWS", 3)
    monkeypatch.setattr("rlhf_kernels._logits.grid.TILE_COLUMNS", 17)
    monkeypatch.setattr("rlhf_kernels._logits.grid.DEVICE_COLUMNS", 17)


@pytest.fixture(autouse=True)
def _restore_threads():
    before = rk.get_num_threads()
    yield
    rk.set_num_threads(before)


@pytest.fixture(scope="session")
def sentiment():
    """The real rollouts, as a dict of lists."""
    path = Path(__file__).parents[1] / "examples" / "sentiment.jsonl"
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    return {key: [row[key] for row in rows] for key in rows[0]}
