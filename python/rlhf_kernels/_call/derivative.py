"""How a public function describes its backward pass, without importing torch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

# (data, options) -> results, or NotImplemented if the data is not plain
Kernel: TypeAlias = Callable[[dict[str, Any], dict[str, Any]], Sequence[Any]]


class Backward(NamedTuple):
    """What a backward rule is given."""

    upstream: Sequence[Any]  # the gradient of each differentiable result
    wanted: Sequence[bool]  # for each differentiable input
    data: dict[str, Any]  # the differentiable inputs and those in `copies`, by name
    saved: Sequence[Any]  # the results after the differentiable ones
    options: dict[str, Any]
    may_reuse: bool  # whether `saved[0]` is the rule's to change and to return


class Derivative(NamedTuple):
    """A kernel's first `outputs` results, as functions of `inputs`.

    `rule` returns a gradient or None for each of `inputs`. `copies` names what it reads again and
    is worth copying where autograd cannot watch it, in case its owner reuses the memory. With
    `reuses`, the rule can do without a copy of the first saved result if the caller has dropped it.
    """

    rule: Callable[[Backward], Sequence[Any]]
    inputs: tuple[str, ...]
    copies: tuple[str, ...] = ()
    outputs: int = 1
    reuses: bool = False
