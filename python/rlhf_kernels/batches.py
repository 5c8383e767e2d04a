"""What lets micro-batches and ranks add up to one batch."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, SupportsFloat

import numpy as np

from rlhf_kernels import _core
from rlhf_kernels._call.derivative import Backward, Derivative
from rlhf_kernels._call.options import by_sequence, integer, number
from rlhf_kernels._call.run import run
from rlhf_kernels._torch.opaque import opaque
from rlhf_kernels._typing import A, Reduction, Tokens
from rlhf_kernels.sequences import sequence_lengths


class _Counts(NamedTuple):
    tokens: float  # the valid ones
    responses: float  # the non-empty ones
    rows: float


class _Denominator(float):
    """A count that knows all of a batch's counts, so that a loss takes the one that it needs.

    Scaling and adding act on all. A plain float would reach GSPO as a count of tokens.
    """

    __slots__ = ("counts",)
    counts: _Counts

    def __new__(cls, value: float, *counts: float) -> _Denominator:
        self = super().__new__(cls, value)
        self.counts = _Counts(*counts)
        return self

    @classmethod
    def of(cls, counts: _Counts, ranks: int) -> _Denominator:
        """A batch without tokens counts as 1, so that its loss is 0."""
        return cls(max(counts.tokens, 1) / ranks, *(count / ranks for count in counts))

    def __mul__(self, other: Any) -> Any:
        return _scaled(self, other, float.__mul__)

    def __truediv__(self, other: Any) -> Any:
        return _scaled(self, other, float.__truediv__)

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, numbers.Real):
            return NotImplemented
        _, *counts = map(float.__add__, _parts(self), _parts(other))
        # An empty batch counts as 1 only by itself.
        return _Denominator(counts[0] or float(self), *counts)

    __rmul__, __radd__ = __mul__, __add__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        """NumPy's numbers scale it and add to it as Python's do. To the rest it is a float."""
        if ufunc in (np.multiply, np.add) and isinstance(first := operands[0], np.number):
            return self * float(first) if ufunc is np.multiply else self + float(first)
        plain = (float(x) if isinstance(x, _Denominator) else x for x in operands)
        return getattr(ufunc, method)(*plain, **options)

    def __reduce__(self) -> tuple[type[_Denominator], tuple[float, ...]]:
        return _Denominator, _parts(self)


def _parts(count: Any) -> tuple[float, ...]:
    value = float(count)
    return value, *(count.counts if isinstance(count, _Denominator) else (value, value, value))


def _scaled(count: _Denominator, by: Any, operation: Callable[[float, float], float]) -> Any:
    if not isinstance(by, numbers.Real):
        return NotImplemented
    return _Denominator(*(operation(part, float(by)) for part in _parts(count)))


def _counts(like: Tokens, mask: Tokens | None) -> _Counts:
    lengths = sequence_lengths(like, mask=mask)
    return _Counts(int(lengths.sum()), int((lengths > 0).sum()), len(lengths))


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
    return _Denominator.of(_counts(like, mask), integer("ranks", ranks, 1))


def _divisor(given: SupportsFloat | None, unit: Literal["tokens", "responses", "rows"]) -> float:
    """What a kernel divides by, where 0 stands for the count of its own batch."""
    if isinstance(given, _Denominator):
        given = getattr(given.counts, unit) or float(given)
    return 0.0 if given is None else number("denominator", given, 0.0, above=True)


def _reduction(reduction: str, denominator: SupportsFloat | None) -> dict[str, Any]:
    counts_responses = by_sequence(reduction)
    divisor = _divisor(denominator, "responses" if counts_responses else "tokens")
    return {"by_sequence": counts_responses, "denominator": divisor}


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
