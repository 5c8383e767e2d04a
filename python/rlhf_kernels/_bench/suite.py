"""The rows of `rlhf-kernels bench`."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

from rlhf_kernels._bench import agreement, data, timing, workloads
from rlhf_kernels._bench.limit import LIMITS


class Workload(NamedTuple):
    title: str  # with a place for the size
    size: int
    quick_size: int
    build: Callable[[Any, int], timing.Calls]  # from torch, or None, and the size
    writes_tokens: bool = False  # whether its results are large, and so is also timed after idling


class Result(NamedTuple):
    seconds: float
    against: dict[str, float]  # the contender's time over ours
    idle_seconds: float | None = None


def _batch(responses: int, arrays: int) -> data.Batch:
    return data.Batch(data.log_normal(responses), arrays)


WORKLOADS = [
    Workload(
        "adaptive KL shaping, lists of {:,} responses",
        1024,
        128,
        lambda _, n: workloads.adaptive_kl(data.Batch(data.uniform(n, 512, 1536), 2)),
    ),
    Workload(
        "sequence_kl, {:,} responses, packed",
        8192,
        2048,
        lambda torch, n: workloads.packed_kl(torch, _batch(n, 2)),
    ),
    Workload(
        "sequence_kl, {:,} responses, packed, tool turns",
        8192,
        2048,
        lambda torch, n: workloads.packed_kl(torch, b := _batch(n, 2), data.mask(b.lengths, 300)),
    ),
    Workload(
        "sequence_kl, {:,} responses, padded",
        4096,
        512,
        lambda torch, n: workloads.padded_kl(torch, b := _batch(n, 2), b.valid),
    ),
    Workload(
        "token_kl, {:,} responses, packed",
        8192,
        2048,
        lambda torch, n: workloads.token_kl(torch, _batch(n, 2)),
        writes_tokens=True,
    ),
    Workload(
        "ppo_advantages, {:,} responses, padded",
        1024,
        128,
        lambda torch, n: workloads.padded_ppo(torch, _batch(n, 3)),
        writes_tokens=True,
    ),
    Workload(
        "group_advantages, {:,} string labels",
        65536,
        16384,
        lambda _, n: workloads.groups(*data.grouped_rewards(n)),
    ),
    Workload(
        "policy_loss and gradient, {:,} responses, packed",
        4096,
        512,
        lambda torch, n: workloads.policy_loss(torch, _batch(n, 3)),
        writes_tokens=True,
    ),
    Workload(
        f"log_probs_and_entropy, {{:,}} x {data.VOCABULARY:,} logits",
        512,
        32,
        lambda torch, n: workloads.logits(torch, *data.logits_and_tokens(n)),
    ),
    Workload(
        "log_probs_and_entropy, {:,} positions of a Head, 576 x 49,152",
        256,
        32,
        lambda torch, n: workloads.head(torch, *data.head_and_tokens(n)),
    ),
]


def measure(calls: timing.Calls, effort: timing.Effort, *, idles: bool = False) -> Result:
    """Raises ValueError if a peer's result is not ours."""
    others = [name for name in calls if name != "ours"]
    agreement.check_peers(calls, [name for name in others if name not in LIMITS])
    samples = timing.in_turn(calls, effort)
    ours = samples["ours"]
    ratios = {name: timing.ratio(samples[name], ours).median for name in others}
    idle = timing.after_idling(cast(timing.Call, calls["ours"]), effort) if idles else None
    return Result(timing.median(ours), ratios, idle)
