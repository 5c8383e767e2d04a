"""What lets micro-batches and ranks add up to one batch."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import Any, SupportsFloat

import numpy as np

from rlhf_kernels import _core
from rlhf_kernels._call.derivative import Backward, Derivative
from rlhf_kernels._call.options import by_sequence, integer, number
from rlhf_kernels._call.run import run
from rlhf_kernels._torch.opaque import opaque
from rlhf_kernels._typing import A, Reduction, Tokens
from rlhf_kernels.sequences import sequence_lengths


class _Denominator(float):
    """A count that knows both of a batch's counts, so that a loss takes the one that it needs.

    Scaling and adding act on both. A plain float would reach GSPO as a count of tokens.
    """

    __slots__ = ("responses", "tokens")
    tokens: float
    responses: float

    def __new__(cls, value: float, tokens: float, responses: float) -> _Denominator:
        self = super().__new__(cls, value)
        self.tokens, self.responses = tokens, responses
        return self

    @classmethod
    def of(cls, tokens: int, responses: int, ranks: int) -> _Denominator:
        """A batch without tokens counts as 1, so that its loss is 0."""
        return cls(max(tokens, 1) / ranks, tokens / ranks, responses / ranks)

    def count(self, by_sequence: bool) -> float:
        return (self.responses if by_sequence else self.tokens) or float(self)

    def __mul__(self, other: Any) -> Any:
        return _scaled(self, other, float.__mul__)

    def __truediv__(self, other: Any) -> Any:
        return _scaled(self, other, float.__truediv__)

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, numbers.Real):
            return NotImplemented
        term = _Denominator(*_parts(other))
        # An empty batch counts as 1 only by itself.
        if not term.tokens:
            return self
        if not self.tokens:
            return term
        return _Denominator(*map(float.__add__, _parts(self), _parts(term)))

    __rmul__, __radd__ = __mul__, __add__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        """NumPy's numbers scale it and add to it as Python's do. To the rest it is a float."""
        if ufunc in (np.multiply, np.add) and isinstance(first := operands[0], np.number):
            return self * float(first) if ufunc is np.multiply else self + float(first)
        plain = (float(x) if isinstance(x, _Denominator) else x for x in operands)
        return getattr(ufunc, method)(*plain, **options)

    def __reduce__(self) -> tuple[type[_Denominator], tuple[float, float, float]]:
        return _Denominator, _parts(self)


def _parts(count: Any) -> tuple[float, float, float]:
    value = float(count)
    if isinstance(count, _Denominator):
        return value, count.tokens, count.responses
    return value, value, value


def _scaled(count: _Denominator, by: Any, operation: Callable[[float, float], float]) -> Any:
    if not isinstance(by, numbers.Real):
        return NotImplemented
    return _Denominator(*(operation(part, float(by)) for part in _parts(count)))


def _counts(like: Tokens, mask: Tokens | None) -> tuple[int, int]:
    """The valid tokens and the non-empty responses."""
    lengths = sequence_lengths(like, mask=mask)
    return int(lengths.sum()), int((lengths > 0).sum())


@opaque
def denominator(like: Tokens, *, mask: Tokens | None = None, ranks: int = 1) -> float:
    """Count a whole batch, for the `denominator` of the loss of each of its micro-batches.

    Args:
        like: Any per-token data of the whole batch. Its values are not read.
        mask: 1 where a token counts, in the data's layout. By default all count.
        ranks: How many ranks share the batch and average their gradients.

    Returns:
        The valid tokens, at least 1, over `ranks`. This float also knows the count of non-empty
        responses, which a loss takes instead for "sequence_mean". Its multiples and sums do too.

    Examples:
        >>> from rlhf_kernels import GSPO, policy_loss
        >>> rows = [[-1.0, -1.0, -1.0], [-2.0]]
        >>> whole = denominator(rows)
        >>> part = policy_loss(rows[:1], rows[:1], [1.0], objective=GSPO(), denominator=whole)
        >>> whole, float(part.loss)
        (4.0, -0.5)
    """
    return _Denominator.of(*_counts(like, mask), integer("ranks", ranks, 1))


def _reduction(reduction: str, denominator: SupportsFloat | None) -> dict[str, Any]:
    """A kernel's options. A denominator of 0 stands for the batch's own count."""
    counts_responses = by_sequence(reduction)
    if isinstance(denominator, _Denominator):
        denominator = denominator.count(counts_responses)
    count = 0.0 if denominator is None else number("denominator", denominator, 0.0, above=True)
    return {"by_sequence": counts_responses, "denominator": count}


@opaque
def mean(
    x: Tokens[A],
    *,
    mask: Tokens[A] | None = None,
    reduction: Reduction = "token_mean",
    denominator: SupportsFloat | None = None,
) -> A:
    """Reduce per-token data to one number as the losses do, accumulating in float64.

    Args:
        x: Per-token data, such as an entropy or a loss of your own. It gets a gradient.
        mask: 1 where a token counts, in the data's layout. By default all count.
        reduction: "token_mean" divides the sum by the count of valid tokens. "sequence_mean"
            divides the sum of the responses' token means by the count of non-empty responses.
        denominator: Replaces that count. With the whole batch's `rlhf_kernels.denominator`,
            micro-batches add up to it under either reduction. Any other number is used as it is.

    Returns:
        A NumPy scalar, or a 0-d tensor that is part of the autograd graph; 0 without valid tokens.

    Examples:
        >>> rows = [[1.0, 1.0, 1.0], [], [5.0]]
        >>> float(mean(rows)), float(mean(rows, reduction="sequence_mean"))
        (2.0, 3.0)
    """
    options = _reduction(reduction, denominator)
    result: A = run(_core.mean, {"x": x, "mask": mask}, _MEAN_DERIVATIVE, **options)[0]
    return result


def _mean_backward(back: Backward) -> Sequence[Any]:
    data = {**back.data, "shares": back.saved[0]}
    return run(_core.mean_backward, data, upstream=back.upstream[0].item())


_MEAN_DERIVATIVE = Derivative(_mean_backward, ("x",), copies=("mask",))
