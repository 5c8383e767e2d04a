"""Masks from token ids: where a response ends, and the spans between two markers."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Set
from typing import SupportsIndex, TypeAlias, overload

import numpy as np

from rlhf_kernels import _core
from rlhf_kernels._call.options import integer
from rlhf_kernels._call.run import run
from rlhf_kernels._torch import memory, tensors
from rlhf_kernels._torch.opaque import opaque
from rlhf_kernels._typing import A, Array, Padded, Rows, Tokens
from rlhf_kernels.ragged import Ragged

_Ids: TypeAlias = SupportsIndex | Collection[SupportsIndex]
_LARGEST_ID = 2**53 - 1  # lists are read as float64


@overload
def completion_mask(tokens: Padded[A], stop: _Ids, *, mask: Tokens[A] | None = None) -> A: ...
@overload
def completion_mask(tokens: Rows[A], stop: _Ids, *, mask: Tokens[A] | None = None) -> Ragged[A]: ...
@opaque
def completion_mask(tokens: Tokens, stop: _Ids, *, mask: Tokens | None = None) -> Array:
    """Mark each response's tokens up to and including its first stop token, or all if it has none.

    Args:
        tokens: Token ids.
        stop: One id, or several of which any ends a response.
        mask: 1 where a token counts, in the data's layout. By default all count. The others are
            false, and end nothing.

    Returns:
        Bools, in the layout of `tokens`.

    Examples:
        >>> completion_mask([[5, 2, 2], [7, 8]], stop=2).tolist()
        [[True, True, False], [True, True]]
    """
    ids = _ids("stop", list(stop) if isinstance(stop, Set) else stop)
    return run(_core.completion_mask, {"tokens": tokens, "mask": mask}, stop=ids)[0]


@overload
def span_mask(
    tokens: Padded[A], start: _Ids, end: _Ids, *, mask: Tokens[A] | None = None,
    inside: bool = False,
) -> A: ...  # fmt: skip
@overload
def span_mask(
    tokens: Rows[A], start: _Ids, end: _Ids, *, mask: Tokens[A] | None = None, inside: bool = False,
) -> Ragged[A]: ...  # fmt: skip
@opaque
def span_mask(
    tokens: Tokens, start: _Ids, end: _Ids, *, mask: Tokens | None = None, inside: bool = False
) -> Array:
    """Mark the tokens after each `start`, up to and including the next `end` or to the row's end.

    Markers never overlap. Within a span only `end` counts, and outside one only `start`.

    Args:
        tokens: Token ids.
        start: One id, or a sequence of ids that stand one after another.
        end: Likewise.
        mask: 1 where a token counts, in the data's layout. By default all count. The others are
            false, and are skipped in looking for a marker.
        inside: Begins every row in a span, as when the prompt has opened it.

    Returns:
        Bools, in the layout of `tokens`.

    Examples:
        >>> span_mask([[1, 2, 7, 0, 1, 8]], start=[1, 2], end=0).tolist()
        [[False, False, True, True, False, False]]
    """
    if np.ndim(inside):
        raise TypeError("inside must be one bool for all rows: make a call for each kind of row")
    markers = {"start": _ids("start", start), "end": _ids("end", end)}
    data = {"tokens": tokens, "mask": mask}
    return run(_core.span_mask, data, inside=bool(inside), **markers)[0]


def _ids(name: str, given: object) -> list[int]:
    if tensors.is_tensor(given):
        given = memory.to_numpy(given, name)
    if hasattr(given, "tolist"):
        given = given.tolist()
    if isinstance(given, (str, bytes, Mapping, Set)):
        raise TypeError(f"{name} must be an id or a sequence of ids, got {type(given).__name__}")
    named = {name: given}
    if isinstance(given, Iterable):
        named = {f"{name}[{at}]": each for at, each in enumerate(given)}
    if not named:
        raise ValueError(f"{name} must hold at least one id, got none")
    return [integer(*each, -_LARGEST_ID, _LARGEST_ID) for each in named.items()]
