"""What the adapters save inside verl and OpenRLHF, on one thread: `make bench-trainers`."""

from __future__ import annotations

import statistics
import time
from functools import partial
from typing import Any

from bench import memory, publishing, report
from bench.publishing import Record
from rlhf_kernels._bench import agreement, data, timing
from rlhf_kernels.integrations import verl as adapter
from tests.support import openrlhf_steps, verl_trainer
from tests.support.verl_agreement import check_outcome

ROUNDS = 3
PAUSE = 5  # seconds; between real steps, a virtual machine gives freed memory back to its host
CORRECTED = [
    "algorithm.rollout_correction.rollout_is=token",
    "algorithm.rollout_correction.rollout_rs=seq_mean_k1",
    "algorithm.rollout_correction.rollout_rs_threshold='0.999_1.001'",
]
# title -> the estimator, the length of a tool's turn, and other settings
STEPS: dict[str, tuple[str, int, list[str]]] = {
    "GRPO": ("grpo", 0, []),
    "GRPO, tool turns": ("grpo", 300, []),
    "PPO": ("gae", 0, []),
    "PPO, tool turns": ("gae", 300, []),
    "GRPO, tool turns, weights and rejection": ("grpo", 300, CORRECTED),
}
LOOPS = {"returns": "get_cumulative_returns", "GAE": "get_advantages_and_returns"}


def _second_step(rows: Any, config: Any) -> Any:
    """The memory that the first one leaves kept saves it time, and counts towards its peak."""
    verl_trainer.step(rows, config)
    time.sleep(PAUSE)
    return verl_trainer.step(rows, config)


def _verl(estimator: str, turn: int, settings: list[str]) -> Record:
    rows = verl_trainer.rollouts(data.log_normal(2048).tolist(), turn=turn)
    config = verl_trainer.configuration(estimator, *settings)
    runs: list[list[tuple[float, int]]] = [[], []]
    for _ in range(ROUNDS):
        outcomes = []
        for switch, own in zip((adapter.uninstall, adapter.install), runs, strict=True):
            switch()
            verl_trainer.step(verl_trainer.rollouts([9] * 16), config)  # a first step imports
            peak, outcome = memory.rise(partial(_second_step, rows, config))
            own.append((outcome.seconds, peak))
            outcomes.append(outcome)
        check_outcome(outcomes[1], outcomes[0], tolerance=1e-3)
    adapter.uninstall()
    (before, peak_before), (after, peak_after) = (
        map(statistics.median, zip(*own, strict=True)) for own in runs
    )
    peaks = {"their_megabytes": peak_before / 1e6, "our_megabytes": peak_after / 1e6}
    return {"their_seconds": before, "our_seconds": after, **peaks}


def _openrlhf(name: str, rows: int) -> Record:
    calls: Any = openrlhf_steps.loop(name, rows, 2500)
    agreement.check_peers(calls, ["OpenRLHF"])
    samples = timing.in_turn(calls)
    before, after = (timing.median(samples[side]) for side in ("OpenRLHF", "ours"))
    return {"their_seconds": before, "our_seconds": after}


def main() -> None:
    flags = publishing.parser(__doc__).parse_args()
    tables = {
        "verl": [{"step": title, **_verl(*case)} for title, case in STEPS.items()],
        "openrlhf": [
            {"micro_batch": f"{title}, {rows} x 2,500", **_openrlhf(name, rows)}
            for title, name in LOOPS.items()
            for rows in (1, 16)
        ],
    }
    publishing.show("trainers", report.machine(), tables, publish=flags.publish)


if __name__ == "__main__":
    main()
