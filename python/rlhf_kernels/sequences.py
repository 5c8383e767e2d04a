"""Between per-token and per-response data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rlhf_kernels import _core
from rlhf_kernels._arrays.call import run
from rlhf_kernels._arrays.derivative import Backward, Derivative
from rlhf_kernels._arrays.opaque import opaque
from rlhf_kernels._arrays.types import Array, Responses, Tokens


@opaque
def sequence_lengths(like: Tokens, *, mask: Tokens | None = None) -> Array:
    """Count the valid tokens of each response, as int64. Only the shape of `like` is used.

    Examples:
        >>> sequence_lengths([[0.0, 0.0, 0.0], []], mask=[[1, 0, 1], []]).tolist()
        [2, 0]
    """
    return run(_core.sequence_lengths, {"like": like, "mask": mask})[0]


@opaque
def sequence_sum(x: Tokens, *, mask: Tokens | None = None) -> Array:
    """Sum each response's valid tokens, in float64. `x` gets a gradient.

    Examples:
        >>> sequence_sum([[1.0, 2.0], [], [4.0]]).tolist()
        [3.0, 0.0, 4.0]
    """
    return run(_core.sequence_sum, {"x": x, "mask": mask}, _SUM_DERIVATIVE)[0]


def _sum_backward(back: Backward) -> Sequence[Any]:
    return run(_core.sequence_sum_backward, {**back.data, "upstream": back.upstream[0]})


_SUM_DERIVATIVE = Derivative(_sum_backward, ("x",), copies=("mask",))


@opaque
def to_tokens(per_response: Responses, like: Tokens, *, mask: Tokens | None = None) -> Array:
    """Repeat each response's value on its valid tokens, in the layout of `like`.

    Examples:
        >>> to_tokens([1.0, 2.0], [[0.0, 0.0], [0.0]]).tolist()
        [[1.0, 1.0], [2.0]]
    """
    return run(_core.to_tokens, {"per_response": per_response, "like": like, "mask": mask})[0]
