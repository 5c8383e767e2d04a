"""Simulated training runs, sound and ruined, as responses or as a log of steps."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Columns = dict[str, NDArray[Any]]

# Each fault, and words of the warning that should name it.
FAULTS = {
    "long": "length has risen",
    "short": "length has fallen",
    "collapse": "entropy has fallen",
    "explosion": "entropy has risen",
    "kl": "KL has risen",
    "crash": "reward has fallen",
    "hacking": "accuracy has fallen",
    "unearned": "without the accuracy",
    "broken reward": "contradicts the grades",
}
# "steep" is no fault: the run gains much, and its length and entropy move far as it does.
CASES = [
    (),
    ("steep",),
    *((fault,) for fault in FAULTS if fault not in ("explosion", "crash")),
    ("explosion", "crash"),
    ("long", "collapse", "hacking"),
]


class Run(NamedTuple):
    columns: Columns
    onset: int


def simulate(
    seed: int,
    case: Collection[str],
    *,
    steps: int,
    prompts: int,
    size: int = 8,
    when: tuple[float, float] = (0.02, 0.95),
) -> Run:
    """Every run learns, changes its length, loses entropy and gains KL, at its own pace.

    Prompts differ in difficulty, length and entropy, and each step's noise lingers in the next.
    The reward is noisy, has a bonus for the format, and misjudges 3% of the answers.
    A fault begins at a share of the run within `when`, and is complete within one step or many.
    The run learns no more after that.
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
        return np.asarray(random.uniform(low, high) * (name in case) * ruin)

    onset = min(int(steps * random.uniform(*when)), steps - 2)
    ruin = np.clip((step - onset) / max(1, (steps - 2 - onset) * 0.02 ** random.random()), 0, 1)
    trained = np.minimum(step, onset if FAULTS.keys() & case else steps) / steps
    learnt = 1 - np.exp(-trained * random.uniform(1, 6))
    start, gain = random.uniform(-1.5, 0.5), random.uniform(0, 2)
    # Reasoning models grow longer as they improve.
    growth, sharpening = random.uniform(0.6, 1.5 + 0.75 * gain), random.uniform(0.4, 1.1)
    if "steep" in case:
        start, gain, growth, sharpening = random.uniform([-4, 3, 4, 0.05], [-2, 4, 8, 0.2])
    if "unearned" in case:
        start, gain = -7, 0
    skill = start + gain * learnt - fault("hacking", 2, 4) - fault("crash", 3, 6)
    correct = random.logistic(size=len(step)) < skill + noise(0.15, 1.5, 0)
    length = 500 * growth**learnt * np.exp(noise(0.08, 0.5, 0.4) - fault("short", 1.6, 3))
    length *= 1 + fault("long", 3, 7)
    entropy = 0.8 * sharpening**learnt * np.exp(noise(0.08, 0.3, 0.3) - fault("collapse", 1.6, 3))
    entropy *= 1 + fault("explosion", 5, 20)
    kl = 0.02 * gain * (learnt + trained) * np.exp(noise(0.15, 0.5, 0.5)) + fault("kl", 2, 10)
    paid = (correct != (random.random(len(step)) < 0.03)) & (fault("broken reward", 1, 1) == 0)
    bonus = random.uniform(0, 0.3) * (learnt + noise(0.1, 0, 1))
    reward = paid + bonus + fault("hacking", 0.8, 1.5) + fault("unearned", 0.4, 0.7)
    columns = {"step": step, "group": group, "reward": reward, "accuracy": correct, "kl": kl}
    columns |= {"answered": np.ones(len(step)), "length": length, "entropy": entropy}
    columns["validation"] = np.full(len(step), np.nan)
    return Run({name: column * 1.0 for name, column in columns.items()}, onset)


def as_log(columns: Columns, every: int) -> Columns:
    """Each step's means. The accuracy is known at the first step and `every` so many after it."""
    step = columns["step"].astype(int)
    names = columns.keys() - {"group", "answered"}
    log = {name: np.bincount(step, columns[name]) / np.bincount(step) for name in names}
    log["accuracy"][log["step"] % every > 0] = np.nan
    return log
