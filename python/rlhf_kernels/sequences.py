"""Between per-token and per-response data."""

from __future__ import annotations

from typing import Any

from rlhf_kernels import _core, _gradients
from rlhf_kernels._typing import Array, Responses, Tokens


def sequence_lengths(like: Tokens, *, mask: Tokens | None = None) -> Array:
    """Count the valid tokens of each response, as int64. Only the shape of `like` is used.

    Examples:
        >>> sequence_lengths([[0.0, 0.0, 0.0], []], mask=[[1, 0, 1], []]).tolist()
        [2, 0]
    """
    return _core.sequence_lengths(like, mask)


def sequence_sum(x: Tokens, *, mask: Tokens | None = None) -> Array:
    """Sum each response's valid tokens, in float64. `x` gets a gradient.

    Examples:
        >>> sequence_sum([[1.0, 2.0], [], [4.0]]).tolist()
        [3.0, 0.0, 4.0]
    """
    sums = _core.sequence_sum(x, mask)
    if not _gradients.wanted(x):
        return sums

    def backward(upstream: Any, _: Any, x: Any, mask: Any) -> Any:
        return [_core.to_tokens(upstream[0], x, mask, False)]

    return _gradients.attach([sums], [x], [mask], backward)[0]


def to_tokens(per_response: Responses, like: Tokens, *, mask: Tokens | None = None) -> Array:
    """Repeat each response's value on its valid tokens, in the layout of `like`.

    Examples:
        >>> to_tokens([1.0, 2.0], [[0.0, 0.0], [0.0]]).tolist()
        [[1.0, 1.0], [2.0]]
    """
    return _core.to_tokens(per_response, like, mask, True)
