"""What the adapters save inside verl and OpenRLHF, on one thread: `make bench-trainers`."""

from __future__ import annotations

import statistics
import time
from functools import partial
from typing import Any

from bench import memory, report
from rlhf_kernels._bench import agreement, data, describing, timing
from rlhf_kernels._bench.describing import table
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


def _verl_line(estimator: str, turn: int, settings: list[str]) -> list[str]:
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
    peaks = f"{peak_before / 1e6:,.0f} MB to {peak_after / 1e6:,.0f} MB"
    return [f"{before:.1f} s", f"{after:.2f} s", f"{before / after:.0f}x", peaks]


def _openrlhf_line(name: str, rows: int) -> list[str]:
    calls: Any = openrlhf_steps.loop(name, rows, 2500)
    agreement.check_peers(calls, ["OpenRLHF"])
    samples = timing.in_turn(calls)
    before, after = (timing.median(samples[side]) for side in ("OpenRLHF", "ours"))
    ratio = timing.ratio(samples["OpenRLHF"], samples["ours"]).median
    return [f"{before * 1e3:.0f} ms", f"{after * 1e6:.0f} µs", f"{ratio:,.0f}x"]


def main() -> None:
    steps = [[title, *_verl_line(*case)] for title, case in STEPS.items()]
    loops = [
        [f"{title}, {rows} x 2,500", *_openrlhf_line(name, rows)]
        for title, name in LOOPS.items()
        for rows in (1, 16)
    ]
    print(
        describing.sentence(report.machine()),
        table(steps, ["step", "verl", "with us", "ratio", "extra peak memory"]),
        table(loops, ["micro-batch", "OpenRLHF", "with us", "ratio"]),
        sep="\n\n",
    )


if __name__ == "__main__":
    main()
