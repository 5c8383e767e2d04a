"""Mean and variance of a batch, mergeable across shards, and whitening by them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, overload

from rlhf_kernels import _core
from rlhf_kernels._call.options import integer, number
from rlhf_kernels._call.run import run
from rlhf_kernels._torch.opaque import opaque
from rlhf_kernels._typing import A, Array, Column, Padded, Responses, Rows, Tokens
from rlhf_kernels.ragged import Ragged


class Moments(NamedTuple):
    """What `moments` returns. `a + b` merges those of two shards.

    Attributes:
        count: The number of valid entries.
        mean: Their mean.
        m2: The sum of their squared deviations from it.
    """

    count: int  # type: ignore[assignment]
    mean: float
    m2: float

    @opaque
    def variance(self, ddof: int = 1) -> float:
        """Return m2 / (count - ddof), or 0 if there are too few entries for that.

        Args:
            ddof: 1 for the sample variance, 0 for the population's.

        Examples:
            >>> Moments(count=3, mean=2.0, m2=2.0).variance()
            1.0
        """
        freedom = self.count - integer("ddof", ddof, 0, 1)
        return self.m2 / freedom if freedom > 0 else 0.0

    @opaque
    def __add__(self, other: Moments) -> Moments:  # type: ignore[override]
        return _from_fields(_core.merge_moments(_checked(self), _checked(other)))

    @opaque
    def __radd__(self, other: Moments | int) -> Moments:
        return self if other == 0 else _checked(other) + self  # sum() starts from 0


def _checked(value: object) -> Moments:
    if not isinstance(value, Moments):
        raise TypeError(f"moments must be a Moments, got {type(value).__name__}")
    return Moments(
        int(number("moments.count", value.count, 0.0, 2.0**53)),
        number("moments.mean", value.mean),
        number("moments.m2", value.m2, 0.0),
    )


def _from_fields(fields: dict[str, float]) -> Moments:
    if not math.isfinite(fields["m2"]):
        raise _core.BadValueError("x is too large: its variance overflows float64")
    return Moments(int(fields["count"]), fields["mean"], fields["m2"])


@opaque
def moments(x: Tokens | Responses, *, mask: Tokens | None = None) -> Moments:
    """Return the count, mean and squared deviations of all valid entries.

    Args:
        x: Per-token or per-response data.
        mask: 1 where a token counts, in the data's layout. By default all count.

    Examples:
        >>> moments([1.0, 2.0]) + moments([[3.0], [4.0, 5.0]])
        Moments(count=5, mean=3.0, m2=10.0)
    """
    return _from_fields(run(_core.moments, {"x": x, "mask": mask})[0])


_moments = moments  # for whiten(), whose argument hides the name


@overload
def whiten(  # type: ignore[overload-overlap]
    x: Padded[A] | Sequence[float | None] | Column, *, mask: Tokens[A] | None = None,
    ddof: int = 1, eps: float = 1e-8, moments: Moments | None = None,
) -> A: ...  # fmt: skip
@overload
def whiten(
    x: Rows[A], *, mask: Tokens[A] | None = None, ddof: int = 1, eps: float = 1e-8,
    moments: Moments | None = None,
) -> Ragged[A]: ...  # fmt: skip
@opaque
def whiten(
    x: Tokens | Responses,
    *,
    mask: Tokens | None = None,
    ddof: int = 1,
    eps: float = 1e-8,
    moments: Moments | None = None,
) -> Array:
    """Scale a batch to mean 0 and variance 1: (x - mean) / sqrt(variance + eps).

    Args:
        x: Per-token or per-response data.
        mask: 1 where a token counts, in the data's layout. By default all count.
        ddof: 1 for the sample variance, 0 for the population's.
        eps: Added to the variance.
        moments: Those of the whole batch, if `x` is one shard of it.

    Returns:
        The result, in the layout of `x`; 0 where masked, and everywhere if fewer than two entries
        are valid.

    Examples:
        >>> whiten([1.0, 2.0, 3.0], eps=0.0).tolist()
        [-1.0, 0.0, 1.0]
    """
    eps = number("eps", eps, 0.0)
    whole = _checked(_moments(x, mask=mask) if moments is None else moments)
    spread = math.sqrt(whole.variance(ddof) + eps)
    scale = 1 / spread if whole.count > 1 and spread > 0 else 0.0
    return run(_core.whiten, {"x": x, "mask": mask}, mean=whole.mean, scale=scale)[0]
