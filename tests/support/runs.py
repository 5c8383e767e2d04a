"""Simulated training runs, sound and ruined."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# Each fault, and words of the warning that should name it.
FAULTS = {
    "length": "length has run away",
    "entropy": "entropy has collapsed",
    "hacking": "while the reward rose",
    "broken reward": "contradicts the grades",
}
CASES = [(), *((fault,) for fault in FAULTS), ("length", "entropy", "hacking")]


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
