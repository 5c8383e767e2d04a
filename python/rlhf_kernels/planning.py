"""Cutting a batch into micro-batches under a budget of tokens, for one rank or several."""

from __future__ import annotations

import sys
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels import _core
from rlhf_kernels._call.columns import labels
from rlhf_kernels._call.options import integer, number
from rlhf_kernels._call.run import run
from rlhf_kernels._torch.opaque import opaque
from rlhf_kernels._typing import Groups, Responses


class Plan(NamedTuple):
    """What `plan_batches` returns.

    Attributes:
        batches: `batches[rank][step]` holds a micro-batch's response indices. It is a NumPy array
            whatever held the lengths, and so indexes arrays, tensors on any device and a `Ragged`.
        efficiency: The share of the ranks' time that goes into work, if they wait for each other
            at every step: the total cost / (ranks * the sum of each step's largest cost).
    """

    batches: list[list[NDArray[np.int64]]]
    efficiency: float


@opaque
def plan_batches(
    lengths: Responses,
    *,
    max_tokens: int,
    ranks: int = 1,
    groups: Groups | None = None,
    pad_to: int = 1,
    attention: float = 0.0,
) -> Plan:
    """Deal responses into micro-batches: in as few steps as it can, and then as evenly.

    Each response is in exactly one, and every rank has the same number. One is empty only if no
    other holds two responses or groups. There are never more steps than first-fit decreasing
    needs, and for up to 12 responses or groups no plan is better. The same arguments give the same
    plan on any machine, so each rank can make it for itself.

    Args:
        lengths: The tokens that the model reads for each response, its prompt included.
        max_tokens: The most that the lengths of a micro-batch add up to. A response or a group
            that is longer raises.
        ranks: How many ranks share the batch.
        groups: Responses that must share a micro-batch, such as a preference pair: a size G, for
            consecutive blocks of G, or a label for each. They stand together, in their order.
        pad_to: Each length is first rounded up to a multiple of this.
        attention: A response of L tokens costs L + attention * L**2. For a dense transformer it is
            about 1 / (6 * hidden size).

    Returns:
        `batches` and `efficiency`. The costliest step comes first.

    Examples:
        >>> plan = plan_batches([8, 4, 4, 3, 1], max_tokens=8, ranks=2)
        >>> [[batch.tolist() for batch in steps] for steps in plan.batches]
        [[[0], [4]], [[1, 2], [3]]]
        >>> round(plan.efficiency, 2)  # 20 / (2 * (8 + 3))
        0.91
    """
    batches, efficiency = run(
        _core.plan_batches,
        {"lengths": lengths},
        max_tokens=integer("max_tokens", max_tokens, 1, sys.maxsize),
        ranks=integer("ranks", ranks, 1, 2**20),
        groups=1 if groups is None else labels(groups, "groups"),
        pad_to=integer("pad_to", pad_to, 1, 2**53),
        attention=number("attention", attention, 0.0),
    )
    return Plan(batches, efficiency)
