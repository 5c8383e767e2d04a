"""`rlhf-kernels bench`: its check of the peers, and its output."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
import torch

import rlhf_kernels as rk
from rlhf_kernels._bench import suite, timing
from rlhf_kernels._bench.agreement import Masked, check
from rlhf_kernels.cli import main

LOSS, GRAD = 3e-3, np.random.default_rng(0).normal(size=1000) * 1e-7


def test_rounding_and_padding_do_not_count():
    check((np.float32(LOSS), GRAD.astype(np.float32)), (LOSS, GRAD))
    check(Masked([1, np.nan], [1, 0]), Masked([1, 0], [1, 0]))


@pytest.mark.parametrize(
    "found",
    [
        (0, GRAD),
        (1.01 * LOSS, GRAD),
        (np.nan, GRAD),
        (LOSS, 0 * GRAD),
        (LOSS, GRAD[:-1]),
        (LOSS, np.append(GRAD[:-1], 0)),
    ],
)
def test_a_wrong_loss_or_gradient_fails(found):
    with pytest.raises(ValueError, match=r"result [01]"):
        check(found, (LOSS, GRAD))


def test_a_result_of_zeros_proves_nothing():
    with pytest.raises(ValueError, match="scale 0"):
        check([0, 0], [0, 0])


def test_a_ratio_is_their_time_over_ours(monkeypatch):
    samples = {"ours": {0: 1.0, 1: 2.0, 2: 4.0}, "NumPy": {0: 3.0, 2: 12.0}}
    monkeypatch.setattr(timing, "in_turn", lambda *_: samples)
    calls = {"ours": lambda: 1, "NumPy": lambda: 1}
    assert suite.measure(calls, timing.QUICK) == (2, {"NumPy": 3}, None)


def test_each_idle_call_follows_a_rest(monkeypatch):
    events = []
    monkeypatch.setattr(timing.time, "sleep", events.append)
    timing.after_idling(lambda: events.append("call"), timing.QUICK._replace(idle_rounds=2))
    assert events == ["call", 3, "call", 3, "call"]


@pytest.fixture
def bench(monkeypatch, capsys):
    """Runs the command on tiny batches, for its status, output and standard error."""
    tiny = [x._replace(quick_size=64 if "labels" in x.title else 2) for x in suite.WORKLOADS]
    monkeypatch.setattr(suite, "WORKLOADS", tiny)
    monkeypatch.setattr(timing, "QUICK", timing.QUICK._replace(rounds=3, sample=0))
    monkeypatch.setattr(timing, "IDLE", 0)
    rk.set_num_threads(2)
    return lambda *flags: (main(["bench", "--quick", *flags]), *capsys.readouterr())


def test_json(bench):
    before = torch.get_num_threads()
    status, output, progress = bench("--json")
    machine, rows = json.loads(output).values()
    assert (status, rk.get_num_threads(), torch.get_num_threads()) == (0, 2, before)
    assert machine.items() >= rk.build_info().items()
    assert machine["packages"] == {"numpy": np.__version__, "torch": torch.__version__}
    assert [list(row) for row in rows] == [["workload", "seconds", "against", "idle_seconds"]] * 20
    assert [row["workload"].partition(",")[0] for row in rows if row["idle_seconds"]] == [
        "token_kl",
        "ppo_advantages",
        "policy_loss and gradient",
    ]
    assert [(row["workload"], list(row["against"])) for row in rows[2:4]] == [
        (f"sequence_kl, 2 responses, packed, {threads}", ["memory limit", "NumPy", "torch"])
        for threads in ("2 threads", "1 thread")
    ]
    assert all(0 < x < np.inf for row in rows for x in (row["seconds"], *row["against"].values()))
    assert progress.splitlines()[1] == "[2/10] sequence_kl, 2 responses, packed"


def test_the_table_without_torch(bench, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch.autograd", None)
    rk.set_num_threads(1)
    status, output, progress = bench()
    header, _, *lines = (re.split(r" *\| *", x)[1:-1] for x in output.splitlines() if "|" in x)
    assert header == [
        "workload",
        "threads",
        "time",
        "after idle",
        "memory limit",
        "bare product",
        "NumPy",
        "Python",
    ]
    assert (status, [line[1] for line in lines]) == (0, ["1"] * 10)
    assert re.fullmatch(r"[\d.]+ [um]?s;;[\d.]+;;[\d.]+x;", ";".join(lines[1][2:]))
    assert output.startswith(f"rlhf-kernels {rk.__version__} ({rk.build_info()['simd']})")
    assert output.isascii()
    assert progress.startswith("leaving torch out")


def test_a_wrong_result_stops_the_command(bench, monkeypatch):
    right = rk.group_advantages
    monkeypatch.setattr(rk, "group_advantages", lambda *given: right(*given, ddof=0))
    status, output, progress = bench()
    assert (status, output) == (1, "")
    assert "64 string labels, 2 threads: NumPy disagrees with us on result 0" in progress


def test_python_dash_m_is_the_command():
    done = subprocess.run(
        [sys.executable, "-m", "rlhf_kernels", "shape", "absent"], capture_output=True
    )
    assert (done.returncode, done.stderr[:14]) == (1, b"rlhf-kernels: ")
