"""The rows of the benchmark, with the ratio (peer's time / ours) that each aims for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bench import workloads as w
from bench.data import log_normal, uniform

# No peer may be faster than this, at any thread count.
FLOOR = 0.95


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    build: Callable[[], w.Calls]
    # "bfloat16" is our own call on such inputs; its ratio is float32's time / its time.
    targets: dict[str, float | None]
    one_thread_only: bool = False
    same_results: bool = True


LARGE = log_normal(8192)
LONG = uniform(64, 16384, 32768)

ROWS = [
    Row(
        "k1",
        "`sequence_kl`, large, packed",
        partial(w.packed_kl, LARGE),
        {"limit": 0.9, "Numba": None, "NumPy": 3, "bfloat16": 1},
    ),
    Row(
        "k3",
        "the same, k3",
        partial(w.packed_kl, LARGE, "k3"),
        {"limit": 0.7, "Numba": 4, "bfloat16": 1},
    ),
    Row(
        "long",
        "`sequence_kl`, 64 rows of 64k to 128k",
        partial(w.packed_kl, uniform(64, 2**16, 2**17)),
        {"limit": 0.85, "Numba": None},
    ),
    Row(
        "single",
        "`sequence_kl`, one row of 16M",
        partial(w.packed_kl, np.array([2**24])),
        {"limit": 0.85, "Numba": None},
    ),
    Row(
        "short",
        "`sequence_kl`, 1M rows of 1 to 31",
        partial(w.packed_kl, uniform(10**6, 1, 31)),
        {"limit": 0.5, "Numba": 1.2},
    ),
    Row(
        "int64",
        "`sequence_kl`, large, padded, int64 mask",
        partial(w.padded_kl, LARGE, np.int64),
        {"limit": 0.7, "Numba": None, "torch": 12, "torch.compile": 2.5},
    ),
    Row(
        "bool",
        "`sequence_kl`, large, padded, bool mask",
        partial(w.padded_kl, LARGE, np.bool_),
        {"limit": 0.7, "Numba": None, "torch.compile": None},
    ),
    Row(
        "lists",
        "main job on lists, 1,024 x about 1,024",
        partial(w.main_job, uniform(1024, 512, 1536)),
        {"Python": 10},
    ),
    Row(
        "tiny",
        "main job on lists, 4 x about 16",
        partial(w.main_job, np.array([12, 20, 15, 17])),
        {"Python": 2},
    ),
    Row(
        "ppo",
        "`ppo_advantages` with values, large, packed",
        partial(w.packed_ppo, LARGE),
        {"limit": 0.8, "reused limit": None, "Numba": 1.4, "bfloat16": 1},
    ),
    Row(
        "whiten",
        "that and `whiten`, padded 2,048 x 8,192",
        partial(w.padded_ppo, log_normal(2048)),
        {"verl": 40},
    ),
    Row(
        "whiten_long", "the same, 64 rows of 16k to 32k", partial(w.padded_ppo, LONG), {"verl": 200}
    ),
    Row(
        "groups",
        "`group_advantages`, 65,536 string labels",
        partial(w.groups, 65536, 16),
        {"NumPy": 5, "verl vectorized": 5, "verl": 200},
    ),
    Row(
        "loss",
        "`policy_loss` with k3 and gradient, 4,096 rows",
        partial(w.policy_loss, log_normal(4096)),
        {
            "limit": 0.7,
            "reused limit": None,
            "Numba": 2.3,
            "torch": 50,
            "torch.compile": 3,
            "bfloat16": 1,
        },
    ),
    Row(
        "autograd",
        "the same, through autograd",
        partial(w.policy_loss, log_normal(4096), True),
        {"torch.compile": None},
    ),
    Row(
        "logits",
        "`log_probs_and_entropy`, 512 x 151,936",
        partial(w.logits, 512, 151936),
        {"limit": 0.55, "torch.compile": 3.5, "TRL": 30, "bfloat16": 1},
    ),
]


def _in_verl(
    key: str, title: str, build: Callable[[], w.Calls], targets: dict[str, float | None]
) -> Row:
    # The parity tests compare these results.
    return Row(f"verl_{key}", f"inside verl: {title}", build, targets, True, False)


ROWS += [
    _in_verl(
        "gae",
        "KL + gae, 2,048 x 8,192",
        partial(w.inside_verl, "gae", log_normal(2048), 8192),
        {"verl": 25},
    ),
    _in_verl(
        "gae_long",
        "KL + gae, 64 x 32,768",
        partial(w.inside_verl, "gae", LONG, 32768),
        {"verl": 100},
    ),
]
for _name in (
    "grpo",
    "rloo",
    "reinforce_plus_plus",
    "reinforce_plus_plus_baseline",
    "remax",
    "opo",
):
    _peers = ["verl", "verl vectorized"] if _name in ("grpo", "rloo") else ["verl"]
    _build = partial(w.inside_verl, _name, log_normal(2048), 8192)
    ROWS.append(_in_verl(_name, f"{_name}, 2,048 x 8,192", _build, dict.fromkeys(_peers, 1)))

# The sweep: dense where threading starts, then the large batch and ten times it.
SWEEP = [
    1000,
    4000,
    16_000,
    32_000,
    60_000,
    70_000,
    130_000,
    250_000,
    10**6,
    4 * 10**6,
    17 * 10**6,
    170 * 10**6,
]
