"""Between per-token and per-response data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

from rlhf_kernels import _core
from rlhf_kernels._call.derivative import Backward, Derivative
from rlhf_kernels._call.run import run
from rlhf_kernels._torch.opaque import opaque
from rlhf_kernels._typing import A, Array, Padded, Responses, Rows, Tokens
from rlhf_kernels.ragged import Ragged


@opaque
def sequence_lengths(like: Tokens[A], *, mask: Tokens[A] | None = None) -> A:
    """Count the valid tokens of each response.

    Args:
        like: Any per-token data. Its values are not read.
        mask: 1 where a token counts, in the data's layout. By default all count.

    Returns:
        One int64 per response.

    Examples:
        >>> sequence_lengths([[0.0, 0.0, 0.0], []], mask=[[1, 0, 1], []]).tolist()
        [2, 0]
    """
    lengths: A = run(_core.sequence_lengths, {"like": like, "mask": mask})[0]
    return lengths


@opaque
def sequence_sum(x: Tokens[A], *, mask: Tokens[A] | None = None) -> A:
    """Sum each response's valid tokens, accumulating in float64.

    Args:
        x: Per-token data. It gets a gradient.
        mask: 1 where a token counts, in the data's layout. By default all count.

    Returns:
        One sum per response; 0 for an empty one.

    Examples:
        >>> sequence_sum([[1.0, 2.0], [], [4.0]]).tolist()
        [3.0, 0.0, 4.0]
    """
    sums: A = run(_core.sequence_sum, {"x": x, "mask": mask}, _SUM_DERIVATIVE)[0]
    return sums


def _sum_backward(back: Backward) -> Sequence[Any]:
    return run(_core.sequence_sum_backward, {**back.data, "upstream": back.upstream[0]})


_SUM_DERIVATIVE = Derivative(_sum_backward, ("x",), copies=("mask",))


@overload
def to_tokens(
    per_response: Responses[A], like: Padded[A], *, mask: Tokens[A] | None = None,
) -> A: ...  # fmt: skip
@overload
def to_tokens(
    per_response: Responses[A], like: Rows[A], *, mask: Tokens[A] | None = None,
) -> Ragged[A]: ...  # fmt: skip
@opaque
def to_tokens(per_response: Responses, like: Tokens, *, mask: Tokens | None = None) -> Array:
    """Repeat each response's value on its valid tokens.

    Args:
        per_response: One number per response. It gets a gradient.
        like: Any per-token data. Its values are not read.
        mask: 1 where a token counts, in the data's layout. By default all count.

    Returns:
        The values, in the layout of `like`; 0 where masked.

    Examples:
        >>> to_tokens([1.0, 2.0], [[0.0, 0.0], [0.0]]).tolist()
        [[1.0, 1.0], [2.0]]
    """
    data = {"per_response": per_response, "like": like, "mask": mask}
    return run(_core.to_tokens, data, _SPREAD_DERIVATIVE)[0]


def _spread_backward(back: Backward) -> Sequence[Any]:
    data = {"upstream": back.upstream[0], "mask": back.data["mask"]}
    return [run(_core.to_tokens_backward, data)[0].reshape(back.data["per_response"].shape)]


_SPREAD_DERIVATIVE = Derivative(_spread_backward, ("per_response",), copies=("mask",))
