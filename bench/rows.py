"""The rows of the benchmark, with the ratio (peer's time / ours) that each aims for."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

import rlhf_kernels as rk
from bench import agents, batches, layouts
from bench import workloads as w
from rlhf_kernels._bench.data import log_normal, uniform
from rlhf_kernels._bench.limit import LIMIT
from rlhf_kernels._bench.timing import Calls
from rlhf_kernels._bench.workloads import our_loss, our_ppo

# A peer without a target of its own may be no faster than this.
FLOOR = 0.95
# After idling, a call may take this many times as long as a warm one.
IDLE_CEILING = 1.5
# These compute something else, so their results are not compared with ours.
OTHER_WORK = {
    LIMIT,
    "PPOClip",
    "bfloat16",
    "no mask",
    "ten tenths",
    "no trajectories",
    "plain copy",
    "verl's one rank",
}
# These are no peers, so only their target holds.
NO_FLOOR = (OTHER_WORK - {"bfloat16", "verl's one rank"}) | {"packed"}

# Which of [all threads, one thread] a row runs on.
BOTH, ALL_THREADS, ONE_THREAD = slice(None), slice(1), slice(-1, None)


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    build: Callable[[], Calls]
    # "bfloat16" is our own call on such inputs; its ratio is float32's time / its time.
    targets: dict[str, float | None]
    threads: slice = field(default_factory=lambda: BOTH)
    simd: str | None = None  # if not the best one
    idles: bool = False  # whether it is also timed after three idle seconds


LARGE = log_normal(8192)
LONG = uniform(64, 16384, 32768)

ROWS = [
    Row(
        "k1",
        "`sequence_kl`, large, packed",
        partial(w.packed_k1, LARGE),
        {LIMIT: 0.9, "Numba": None, "NumPy": 3, "torch": None, "bfloat16": 1},
    ),
    Row(
        "k3",
        "`sequence_kl` with k3, large, packed",
        partial(w.packed_k3, LARGE),
        {LIMIT: 0.7, "Numba": 4, "bfloat16": 1},
    ),
    Row(
        "long",
        "`sequence_kl`, 64 rows of 64k to 128k",
        partial(w.packed_k1, uniform(64, 2**16, 2**17)),
        {LIMIT: 0.85, "Numba": None},
    ),
    Row(
        "single",
        "`sequence_kl`, one row of 16M",
        partial(w.packed_k1, np.array([2**24])),
        {LIMIT: 0.85, "Numba": None},
    ),
    Row(
        "short",
        "`sequence_kl`, 1M rows of 1 to 31",
        partial(w.packed_k1, uniform(10**6, 1, 31)),
        {LIMIT: 0.65, "Numba": 1.2},
    ),
    Row(
        "token_kl",
        "`token_kl`, large, packed",
        partial(w.token_kl, LARGE),
        {LIMIT: 0.85, "NumPy": None, "torch": None},
        idles=True,
    ),
    Row(
        "int64",
        "`sequence_kl`, large, padded, int64 mask",
        partial(w.padded_kl, LARGE, np.int64),
        {LIMIT: 0.7, "Numba": None, "torch": 12, "torch.compile": 2.5},
    ),
    Row(
        "bool",
        "`sequence_kl`, large, padded, bool mask",
        partial(w.padded_kl, LARGE, np.bool_),
        {LIMIT: 0.7, "Numba": None, "torch.compile": None},
    ),
    Row(
        "lists",
        "adaptive KL shaping on lists, 1,024 x about 1,024",
        partial(w.adaptive_kl, uniform(1024, 512, 1536)),
        {"Python": 10},
    ),
    Row(
        "tiny",
        "adaptive KL shaping on lists, 4 x about 16",
        partial(w.adaptive_kl, np.array([12, 20, 15, 17])),
        {"Python": 2},
    ),
    Row(
        "ppo",
        "`ppo_advantages` with values, large, packed",
        partial(w.packed_ppo, LARGE),
        {LIMIT: 0.75, "Numba": 1.4, "bfloat16": 1},
        idles=True,
    ),
    Row(
        "ppo_undiscounted",
        "`ppo_advantages` with values and lam = 1, large, packed",
        partial(w.packed_ppo, LARGE, 1.0),
        {LIMIT: 0.75, "Numba": 1.4},
        idles=True,
    ),
    Row(
        "ppo_padded",
        "`ppo_advantages` with values, padded 1,024 x 8,192",
        partial(w.padded_ppo, log_normal(1024)),
        {LIMIT: None, "NumPy": None, "torch": None},
        idles=True,
    ),
    Row(
        "whiten",
        "`ppo_advantages` and `whiten`, padded 2,048 x 8,192",
        partial(w.whitened_ppo, log_normal(2048)),
        {"verl": 40},
    ),
    Row(
        "whiten_long",
        "`ppo_advantages` and `whiten`, 64 rows of 16k to 32k",
        partial(w.whitened_ppo, LONG),
        {"verl": 200},
    ),
    Row(
        "groups",
        "`group_advantages`, 65,536 string labels",
        partial(w.groups, 65536),
        {"NumPy": 5, "verl vectorized": 5, "verl": 200},
    ),
    Row(
        "loss",
        "`policy_loss` with k3 and gradient, 4,096 rows",
        partial(w.policy_loss, log_normal(4096)),
        {LIMIT: 0.55, "Numba": 2.3, "NumPy": None, "bfloat16": 1},
        idles=True,
    ),
    Row(
        "backward",
        "`policy_loss(...).loss.backward()`, 4,096 rows",
        partial(w.policy_backward, log_normal(4096), False),
        {"torch": 50, "torch.compile": 3.5},
    ),
    Row(
        "backward_kept",
        "`policy_loss(...).loss.backward()`, 4,096 rows, with `grad` held",
        partial(w.policy_backward, log_normal(4096), True),
        {"torch.compile": None},
    ),
    *(
        Row(
            f"{type(chosen).__name__.lower()}{'_kl' if beta else ''}",
            f"`policy_loss` with `{type(chosen).__name__}`, {'with' if beta else 'without'} k3",
            partial(w.objective, log_normal(4096), chosen, beta),
            {"PPOClip": 0.8},
        )
        for chosen in (rk.GMPO(), rk.DPPO())
        for beta in (0.04, 0.0)
    ),
    Row(
        "logits",
        "`log_probs_and_entropy`, 512 x 151,936",
        partial(w.logits, 512),
        {LIMIT: 0.55, "torch.compile": 3.5, "torch": None, "NumPy": None, "TRL": 30, "bfloat16": 1},
    ),
    Row(
        "logits_backward",
        "`log_probs_and_entropy` with backward, 512 x 151,936",
        partial(w.logits_backward, 512),
        {"torch.compile": None},
        idles=True,
    ),
]
for _shape, _kl_target, _backward_target in [((8, 2048), 1.5, 2), ((1, 512), 0.8, 1.5)]:
    _size = "{} x {:,}".format(*_shape)
    ROWS += [
        Row(
            f"small_kl_{_shape[0]}",
            f"`sequence_kl` of three tensors, {_size}",
            partial(w.small_kl, _shape),
            {"torch": _kl_target},
        ),
        Row(
            f"small_backward_{_shape[0]}",
            f"`policy_loss(...).loss.backward()`, {_size}",
            partial(w.small_backward, _shape),
            {"torch.compile": _backward_target, "torch": None},
        ),
    ]

_MASKED: dict[str, dict[int | None, dict[str, float | None]]] = {
    "sequence_kl": {turn: {"no mask": 0.7, "Numba": 1} for turn in (300, 40, None)},
    "policy_loss": {turn: {"no mask": 0.8} for turn in (300, 40, None)},
    "ppo_advantages": {300: {"no mask": 0.75}, 40: {"no mask": 0.5}},
}
_MASKED_BUILDS: dict[str, Callable[..., Calls]] = {
    "sequence_kl": layouts.masked_kl,
    "policy_loss": partial(layouts.masked, our_loss),
    "ppo_advantages": partial(layouts.masked, our_ppo),
}
ROWS += [
    Row(
        f"mask_{kernel}_{turn or 'scattered'}",
        f"`{kernel}`, 4,096 rows, {f'turns of {turn}' if turn else 'scattered'}",
        partial(_MASKED_BUILDS[kernel], log_normal(4096), turn),
        targets,
    )
    for kernel, by_turn in _MASKED.items()
    for turn, targets in by_turn.items()
]
ROWS += [
    Row(
        "arrays",
        "`sequence_kl`, lists of 4,096 arrays",
        partial(layouts.listed, log_normal(4096), False),
        {"packed": 0.6, "Python loop": None},
    ),
    Row(
        "tensors",
        "`sequence_kl`, lists of 4,096 tensors",
        partial(layouts.listed, log_normal(4096), True),
        {"packed": None, "Python loop": 3},
    ),
    Row(
        "jagged",
        "`token_kl`, k3, jagged tensors of 4,096 rows",
        partial(layouts.jagged, log_normal(4096)),
        {"packed": None, "torch": None},
    ),
    Row(
        "from_padded",
        "`Ragged.from_padded`, tensors, 2,048 x 8,192, int64 mask",
        partial(layouts.from_padded, log_normal(2048)),
        {"torch": 5},
    ),
    Row(
        "to_padded",
        "`Ragged.to_padded`, tensors, 2,048 x 8,192",
        partial(layouts.to_padded, log_normal(2048)),
        {"torch": None},
    ),
]

_STEP = log_normal(4096)
ROWS += [
    Row("agent_mismatch", "`mismatch`, 4,096 rows", partial(agents.mismatch, _STEP), {LIMIT: 0.3}),
    Row(
        "agent_mismatch_padded",
        "`mismatch`, 4,096 rows, padded, int64 mask",
        partial(agents.padded_mismatch, _STEP),
        {"verl": 60},
        ONE_THREAD,
    ),
    *(
        Row(
            f"agent_rejection_{level}",
            f"`rejection_mask`, 4,096 rows, {title}",
            partial(agents.rejection, _STEP, level),
            {LIMIT: 0.6, "NumPy": None},
        )
        for level, title in [("token", "by token"), ("geometric", "geometric with a veto")]
    ),
    Row(
        "agent_turns",
        "`Turns(mask)`, 4,096 rows, turns of 300",
        partial(agents.turns, _STEP, "find"),
        {LIMIT: None},
    ),
    *(
        Row(
            f"agent_{call}",
            f"`Turns.{call}`, 4,096 rows, turns of 300",
            partial(agents.turns, _STEP, call),
            {LIMIT: 0.6, "NumPy": None},
        )
        for call in ("sum", "to_tokens")
    ),
    Row(
        "agent_select",
        "selecting half of a `Ragged`'s 4,096 rows",
        partial(agents.select, _STEP),
        {"plain copy": 0.7, "Python loop": None},
    ),
    *(
        Row(
            f"agent_trajectories_{kind}",
            f"`group_advantages` with 65,536 {kind} `trajectories`",
            partial(agents.trajectories, 65536, kind == "string"),
            {"no trajectories": 0.4},
        )
        for kind in ("string", "integer")
    ),
]

ROWS += [
    *(
        Row(
            f"batch_completion{'_padded' if padded else ''}",
            f"`completion_mask`, 1,024 x 8,192 int64 ids, {title}",
            partial(batches.completion_mask, padded),
            {LIMIT: 0.7, "torch": None},
            idles=True,
        )
        for padded, title in [(False, "full rows"), (True, "log-normal lengths")]
    ),
    Row(
        "batch_span",
        "`span_mask`, 1,024 x 8,192 int64 ids, turns of 300",
        batches.span_mask,
        {LIMIT: 0.7, "torch": None},
        idles=True,
    ),
    *(
        Row(
            f"batch_mean{'_padded' if padded else ''}",
            f"`mean(...).backward()`, {title}",
            partial(batches.mean, log_normal(count), padded),
            {LIMIT: 0.7, "torch": None},
            idles=True,
        )
        for padded, count, title in [
            (False, 8192, "large, packed"),
            (True, 2048, "padded 2,048 x 8,192, bool mask"),
        ]
    ),
    Row(
        "batch_plan",
        "`plan_batches`, 65,536 responses on 64 ranks",
        batches.plan,
        {"verl's one rank": 50},
        ONE_THREAD,
    ),
    Row(
        "batch_plan_growth",
        "ten times the batch: `plan_batches`",
        batches.plan_growth,
        {"ten tenths": 0.7},
        ONE_THREAD,
    ),
]

_BY_KEY = {row.key: row for row in ROWS}
_WITH_AVX2: dict[str, dict[str, float | None]] = {
    "token_kl": {LIMIT: 0.85},
    "loss": {LIMIT: 0.55},
    "ppo": {LIMIT: 0.75},
    "short": {LIMIT: 0.65},
    "agent_mismatch": {LIMIT: 0.3},
    "agent_rejection_geometric": {LIMIT: 0.6},
    **{key: row.targets for key, row in _BY_KEY.items() if key.startswith("mask_")},
}
ROWS += [
    replace(
        _BY_KEY[key],
        key=f"avx2_{key}",
        title=f"AVX2: {_BY_KEY[key].title}",
        targets=targets,
        simd="avx2",
        idles=False,
    )
    for key, targets in _WITH_AVX2.items()
    if rk.build_info()["simd"] == "avx512"  # elsewhere they cannot run, or repeat other rows
]
ROWS += [
    Row(
        f"growth_{at}",
        f"ten times the batch: {layout}",
        partial(layouts.growth, layout),
        {"ten tenths": 0.9},
        ALL_THREADS,
    )
    for at, layout in enumerate(layouts.LAYOUTS)
]


def _in_verl(
    key: str, title: str, build: Callable[[], Calls], targets: dict[str, float | None]
) -> Row:
    return Row(f"verl_{key}", f"inside verl: {title}", build, targets, ONE_THREAD)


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
