"""What one process would compute on the whole batch, for ranks that each hold a shard of it.

Every call is collective: all ranks of the process group make it, in the same order, those with an
empty shard too. Only per-response or summary numbers travel. A bad input on one rank raises on all.
"""

from __future__ import annotations

import inspect
import operator
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

import rlhf_kernels as rk
from rlhf_kernels._call.columns import labels
from rlhf_kernels._call.options import by_sequence
from rlhf_kernels._torch import tensors
from rlhf_kernels._torch.collective import ProcessGroup, exchange
from rlhf_kernels._torch.opaque import opaque
from rlhf_kernels._typing import A, Array, Groups, Reduction, Responses, Tokens
from rlhf_kernels.batches import _Counts, _counts, _Denominator, _divisor
from rlhf_kernels.groups import _as_float64

__all__ = ["denominator", "group_advantages", "moments"]


@opaque
def moments(
    x: Tokens | Responses,
    *,
    mask: Tokens | None = None,
    process_group: ProcessGroup | None = None,
) -> rk.Moments:
    """Return the moments of all ranks' valid entries, with the same bits on every rank.

    Their `mean` is the mean KL for a controller, or the batch-mean baseline, and
    `whiten(x, moments=...)` whitens a shard as part of the whole batch.

    Args:
        x: This rank's per-token or per-response data.
        mask: 1 where a token counts, in the data's layout. By default all count.
        process_group: The ranks that take part; by default all.
    """
    _, shards = exchange(lambda: ({"the call": "moments"}, rk.moments(x, mask=mask)), process_group)
    return sum(shards[1:], shards[0])


@opaque
def denominator(
    like: Tokens,
    *,
    mask: Tokens | None = None,
    reduction: Reduction = "token_mean",
    process_group: ProcessGroup | None = None,
) -> float:
    """Return `rlhf_kernels.denominator` of all ranks' data, for ranks that average gradients.

    Args:
        like: Any per-token data of this rank. Its values are not read.
        mask: 1 where a token counts, in the data's layout. By default all count.
        reduction: The default suits every loss. "sequence_mean" gives a plain float that counts
            non-empty responses, for a loss that divides by those whatever its own reduction.
        process_group: The ranks that take part; by default all.
    """

    def read() -> tuple[dict[str, Any], _Counts]:
        by_sequence(reduction)
        return {"the call": "denominator", "reduction": reduction}, _counts(like, mask)

    _, counts = exchange(read, process_group)
    whole = _Denominator.of(_Counts(*map(sum, zip(*counts, strict=True))), len(counts))
    return _divisor(whole, "responses") if by_sequence(reduction) else whole


class _Shard(NamedTuple):
    rewards: NDArray[np.float64]
    lengths: NDArray[np.float64] | None
    labels: dict[str, list[Any]]  # of the arguments that are neither a size nor None


@opaque
def group_advantages(
    rewards: Responses[A],
    groups: Groups[A],
    *,
    process_group: ProcessGroup | None = None,
    **options: Any,
) -> A:
    """Return this rank's part of `rlhf_kernels.group_advantages` on all ranks' rewards.

    Args:
        rewards: This rank's, one per response; None or NaN where it is missing.
        groups: One label per response, which means the same group on every rank; or a size G, for
            consecutive blocks of G in the ranks' responses laid end to end.
        process_group: The ranks that take part; by default all.
        options: Those of `rlhf_kernels.group_advantages`. `lengths` and `trajectories` are this
            rank's, and the others must be the same on all ranks. A trajectory may span ranks.
    """
    result: Array = None
    shared: dict[str, Any] = {**inspect.unwrap(rk.group_advantages).__kwdefaults__, **options}
    lengths = shared.pop("lengths")
    given = {"groups": groups, "trajectories": shared.pop("trajectories")}
    sizes: dict[str, Any] = {}

    def read() -> tuple[dict[str, Any], _Shard]:
        nonlocal result
        own = {name: labels(value, name) for name, value in given.items() if value is not None}
        sizes.update((name, value) for name, value in own.items() if isinstance(value, int))
        # The local call checks this rank's input, and makes a result of the right kind to fill.
        local: dict[str, Any] = options | given | dict.fromkeys(sizes, 1)
        result = rk.group_advantages(rewards, **local)
        shard = _Shard(
            _as_float64(rewards),
            _as_float64(lengths) if shared["baseline"] == "length_weighted" else None,
            {name: _plain(value) for name, value in own.items() if not isinstance(value, int)},
        )
        kinds = dict.fromkeys(given) | dict.fromkeys(own, "labels") | sizes
        return {"the call": "group_advantages", **kinds, **shared}, shard

    rank, shards = exchange(read, process_group)
    all_lengths = [shard.lengths for shard in shards if shard.lengths is not None]
    for name in shards[0].labels:
        shared[name] = [label for shard in shards for label in shard.labels[name]]
    whole = rk.group_advantages(
        np.concatenate([shard.rewards for shard in shards]),
        lengths=np.concatenate(all_lengths) if all_lengths else None,
        **shared | sizes,
    )
    start = sum(len(shard.rewards) for shard in shards[:rank])
    part = whole[start : start + len(result)]
    result[:] = tensors.like(part, result)
    return cast(A, result)


def _plain(own: NDArray[Any] | tuple[Any, ...]) -> list[Any]:
    """Labels as Python objects, which compare alike whichever container each rank had."""
    items = own.tolist() if isinstance(own, np.ndarray) else own
    return [tuple(map(_simple, x)) if isinstance(x, tuple) else _simple(x) for x in items]


def _simple(label: Any) -> str | bytes | int:
    return label if isinstance(label, (str, bytes)) else operator.index(label)
