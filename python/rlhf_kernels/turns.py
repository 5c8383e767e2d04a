"""The turns of multi-turn responses, for rewards, values and advantages at that level."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from rlhf_kernels import _core
from rlhf_kernels._call.derivative import Backward, Derivative, Kernel
from rlhf_kernels._call.options import choice
from rlhf_kernels._call.run import as_jagged, run, without_jagged
from rlhf_kernels._torch.opaque import opaque
from rlhf_kernels._torch.place import Place
from rlhf_kernels._typing import Array, T_co, Tokens
from rlhf_kernels.ragged import Ragged

# In the order of the extension's enum.
_ALL, _TRAILING, _FIRST, _LAST = range(4)


class Turns:
    """The runs of valid tokens in each response: what the policy wrote between tool outputs.

    Per-token arguments must have the mask's layout and lengths. Per-turn results are a `Ragged`,
    with a row for each response and an entry for each of its turns. Every method's argument gets
    a gradient.

    Args:
        mask: 1 where a token counts, in any layout. It is read once, and not kept.

    Examples:
        >>> turns = Turns([[1, 1, 0, 0, 1, 0], [0, 0]])
        >>> turns.lengths.tolist()
        [[2, 1], []]
        >>> turns.to_tokens(turns.sum([[1, 2, 4, 8, 16, 32], [5, 5]])).tolist()
        [[3.0, 3.0, 0.0, 0.0, 16.0, 0.0], [0.0, 0.0]]
    """

    __slots__ = ("_found", "_jagged_offsets", "_lengths", "_place")

    @opaque
    def __init__(self, mask: Tokens) -> None:
        data, self._jagged_offsets = without_jagged({"mask": mask})
        self._found, self._lengths = run(_core.find_turns, data)
        self._place = Place.of({"mask": self._lengths.values})

    @property
    def lengths(self) -> Ragged:
        """The number of tokens in each turn, as int64. Its own `lengths` count the turns."""
        lengths: Ragged = self._lengths
        return lengths

    @opaque
    def sum(self, x: Tokens[T_co], *, trailing: bool = False) -> Ragged[T_co]:
        """Sum each turn's tokens, accumulating in float64.

        Args:
            x: Per-token data, in the mask's layout.
            trailing: Also adds the masked tokens from a turn's end to the next turn, or to the
                row's end. Environments put their rewards there.

        Returns:
            A row for each response, with an entry for each turn.

        Examples:
            >>> Turns([[1, 1, 0, 1]]).sum([[1, 2, 4, 8]], trailing=True).tolist()
            [[7.0, 8.0]]
        """
        return self._sum(x, _TRAILING if trailing else _ALL)

    @opaque
    def first(self, x: Tokens[T_co]) -> Ragged[T_co]:
        """Return the value on each turn's first token, with a row for each response.

        Args:
            x: Per-token data, in the mask's layout.

        Examples:
            >>> Turns([[1, 1, 0, 1]]).first([[1, 2, 4, 8]]).tolist()
            [[1.0, 8.0]]
        """
        return self._sum(x, _FIRST)

    @opaque
    def last(self, x: Tokens[T_co]) -> Ragged[T_co]:
        """Return the value on each turn's last token, with a row for each response.

        Args:
            x: Per-token data, in the mask's layout.

        Examples:
            >>> Turns([[1, 1, 0, 1]]).last([[1, 2, 4, 8]]).tolist()
            [[2.0, 8.0]]
        """
        return self._sum(x, _LAST)

    @opaque
    def to_tokens(self, per_turn: Tokens, *, at: Literal["all", "last"] = "all") -> Array:
        """Put each turn's value on its tokens.

        Args:
            per_turn: A row for each response, with an entry for each turn. If it is padded, it is
                as wide as the most turns that a response has.
            at: On "all" of a turn's tokens, or on its "last".

        Returns:
            The values in the mask's layout, with 0 at the other positions.

        Examples:
            >>> Turns([[1, 1, 0, 1]]).to_tokens([[5, 7]], at="last").tolist()
            [[0.0, 5.0, 0.0, 7.0]]
        """
        part = (_ALL, _LAST)[choice("at", at, ("all", "last"))]
        tokens = self._run(_core.spread_turns, {"per_turn": per_turn}, _SPREAD_DERIVATIVE, part)
        return as_jagged([tokens], self._jagged_offsets)[0]

    def _sum(self, x: Tokens, part: int) -> Ragged:
        sums: Ragged = self._run(_core.sum_turns, {"x": x}, _SUM_DERIVATIVE, part)
        return sums

    def _run(self, kernel: Kernel, data: dict[str, Any], derivative: Derivative, part: int) -> Any:
        # A result has other rows than the argument, so it cannot take a jagged one's offsets.
        data, _ = without_jagged(data)
        options = {"turns": self._found, "part": part, "checked": True}
        return run(kernel, data, derivative, copy.copy(self._place), **options)[0]

    def __reduce__(self) -> tuple[type[Turns], tuple[Array]]:
        ones = np.ones(len(self._lengths.values), np.float32)
        return Turns, (self.to_tokens(self._lengths.with_values(ones)) > 0,)

    def __repr__(self) -> str:
        return f"Turns({len(self._lengths)} rows, {len(self._lengths.values)} turns)"


def _sum_backward(back: Backward) -> Sequence[Any]:
    options = back.options | {"checked": False}
    return run(_core.spread_turns, {"per_turn": back.upstream[0]}, **options)


def _spread_backward(back: Backward) -> Sequence[Any]:
    (sums,) = run(_core.sum_turns, {"x": back.upstream[0]}, **back.options | {"checked": False})
    per_turn = back.data["per_turn"]
    if isinstance(per_turn, Ragged):
        return [sums]
    return [sums.to_padded()[0].reshape(per_turn.shape)]


_SUM_DERIVATIVE = Derivative(_sum_backward, ("x",))
_SPREAD_DERIVATIVE = Derivative(_spread_backward, ("per_turn",))
