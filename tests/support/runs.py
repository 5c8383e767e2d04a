"""Simulated training runs, sound and ruined, and how often the report's warnings err on them.

python -m tests.support.runs [--seeds 300]
"""

import argparse
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._analysis.trend_warnings import trend_warnings

# Each fault, and words of the warning that should name it.
FAULTS = {
    "length": "length has run away",
    "entropy": "entropy has collapsed",
    "hacking": "while the reward rose",
    "broken reward": "contradicts the grades",
}
CASES = [(), *((fault,) for fault in FAULTS), ("length", "entropy", "hacking")]
# The rules were tuned on lower seeds.
FIRST_SEED = 1000


class Run(NamedTuple):
    columns: dict[str, NDArray[Any]]
    onset: int


def simulate(
    seed: int,
    faults: Collection[str],
    *,
    steps: int,
    prompts: int,
    size: int = 8,
    when: tuple[float, float] = (0.02, 0.95),
) -> Run:
    """Every run learns, changes its length and loses entropy, at its own pace and with noise.

    Prompts differ in difficulty, length and entropy, and each step's noise lingers in the next.
    The reward is noisy, has a bonus for the format, and misjudges 3% of the answers.
    A fault begins at a share of the run within `when`, and is complete within one step or many.
    """
    random = np.random.default_rng(seed)
    step = np.repeat(np.arange(steps), prompts * size)
    group = np.arange(len(step)) // size

    def noise(of_step: float, of_prompt: float, of_response: float) -> NDArray[Any]:
        memory = 0.7 ** np.arange(30) * np.sqrt(1 - 0.7**2)
        lingering = np.convolve(random.normal(size=steps + 29), memory, "valid")
        own = random.normal(size=len(step))
        shared = random.normal(size=steps * prompts)
        return np.asarray(of_step * lingering[step] + of_prompt * shared[group] + of_response * own)

    def fault(name: str, low: float, high: float) -> NDArray[Any]:
        return np.asarray(random.uniform(low, high) * (name in faults) * ruin)

    learnt = 1 - np.exp(-step / steps * random.uniform(1, 6))
    onset = int(steps * random.uniform(*when))
    ruin = np.clip((step - onset) / max(1, (steps - 2 - onset) * 0.02 ** random.random()), 0, 1)
    gain = random.uniform(0, 2)
    skill = random.uniform(-1.5, 0.5) + gain * learnt - fault("hacking", 2, 4)
    correct = random.logistic(size=len(step)) < skill + noise(0.15, 1.5, 0)
    # Reasoning models grow longer as they improve.
    growth = np.log(random.uniform(0.6, 1.5 + 0.75 * gain)) * learnt
    length = 500 * np.exp(growth + noise(0.08, 0.5, 0.4)) * (1 + fault("length", 3, 7))
    sharpening = np.log(random.uniform(0.4, 1.1)) * learnt - fault("entropy", 1.6, 3)
    entropy = 0.8 * np.exp(sharpening + noise(0.08, 0.3, 0.3))
    paid = (correct != (random.random(len(step)) < 0.03)) & (fault("broken reward", 1, 1) == 0)
    reward = (
        paid + random.uniform(0, 0.3) * (learnt + noise(0.1, 0, 1)) + fault("hacking", 0.8, 1.5)
    )
    columns = {"step": step, "group": group, "reward": reward, "accuracy": correct}
    columns |= {"answered": np.ones(len(step)), "length": length, "entropy": entropy}
    return Run({name: column * 1.0 for name, column in columns.items()}, onset)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=300, help="runs of each size and case")
    seeds = parser.parse_args().seeds
    print("steps x prompts, case: runs that are missed, or warned in vain; the onset's error")
    for steps, prompts in ((10, 128), (20, 32), (100, 4), (100, 32), (1000, 1), (400, 16)):
        for faults in CASES:
            wrong, errors = 0, []
            for seed in range(FIRST_SEED, FIRST_SEED + seeds):
                run = simulate(seed, faults, steps=steps, prompts=prompts)
                raised = list(trend_warnings(run.columns, "tokens"))
                found = [one for one in raised if any(FAULTS[f] in one.text for f in faults)]
                wrong += len(found) < len(faults) if faults else bool(raised)
                errors += [abs((one.step or 0) - run.onset) / steps for one in found]
            late = "{:.1%} of the run, {:.1%} at the 90th percentile"
            error = late.format(*np.percentile(errors, [50, 90])) if errors else ""
            case = " + ".join(faults) or "sound"
            print(f"{steps:>4} x {prompts:<4}{case:<28}{wrong / seeds:>6.1%}  {error}", flush=True)


if __name__ == "__main__":
    main()
