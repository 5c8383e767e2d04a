"""One exchange between ranks, in which a failure on any rank is raised on all."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

from rlhf_kernels._extras import require

if TYPE_CHECKING:
    import torch.distributed as dist
else:
    dist = require("torch.distributed", extra="torch", purpose="rlhf_kernels.distributed")

ProcessGroup: TypeAlias = "dist.ProcessGroup"
Shard = TypeVar("Shard")


class _Failure(NamedTuple):
    kind: type[Exception]
    message: str


def exchange(
    read: Callable[[], tuple[dict[str, Any], Shard]], process_group: ProcessGroup | None
) -> tuple[int, list[Shard]]:
    """Return this rank's number and every rank's shard, in rank order.

    `read` checks this rank's input, and returns the settings that all ranks must share and the
    shard. A rank that raised by itself would leave the others waiting, so its error travels too.
    """
    if not (dist.is_available() and dist.is_initialized()):
        raise RuntimeError(
            "rlhf_kernels.distributed needs a process group: "
            "call torch.distributed.init_process_group first"
        )
    rank = dist.get_rank(process_group)
    if rank < 0:
        raise ValueError(f"rank {dist.get_rank()} is not a member of process_group")

    cause = None
    try:
        sent = pickle.dumps(read())
    except Exception as error:
        cause = error
        kind = next((k for k in (TypeError, ValueError) if isinstance(error, k)), RuntimeError)
        sent = pickle.dumps(_Failure(kind, str(error)))
    gathered = [b""] * dist.get_world_size(process_group)
    dist.all_gather_object(gathered, sent, group=process_group)

    received = [pickle.loads(message) for message in gathered]
    for sender, message in enumerate(received):
        if isinstance(message, _Failure):
            raise message.kind(f"rank {sender}: {message.message}") from cause
    _check_agreement([settings for settings, _ in received])
    return rank, [shard for _, shard in received]


def _check_agreement(settings: list[dict[str, Any]]) -> None:
    for name, first in settings[0].items():
        for rank, others in enumerate(settings):
            if others.get(name) != first:
                raise ValueError(
                    f"{name} must be the same on all ranks, "
                    f"got {first!r} on rank 0 and {others.get(name)!r} on rank {rank}"
                )
