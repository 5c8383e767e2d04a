"""How a public function describes its backward pass, and how a call joins the graph."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from rlhf_kernels._export.containers import values_of, with_values
from rlhf_kernels._torch.tensors import is_watched, tensors_in

# (data, options) -> results, or NotImplemented if the data is not plain
Kernel: TypeAlias = Callable[[dict[str, Any], dict[str, Any]], Sequence[Any]]


class Backward(NamedTuple):
    """What a backward rule is given."""

    upstream: Sequence[Any]  # the gradient of each differentiable result
    wanted: Sequence[bool]  # for each differentiable input
    data: dict[str, Any]  # the differentiable inputs and those in `copies`, by name
    saved: Sequence[Any]  # the results after the differentiable ones
    options: dict[str, Any]


class Differentiable(Protocol):
    """How the results of a kernel join the graph."""

    @property
    def inputs(self) -> tuple[str, ...]: ...
    @property
    def copies(self) -> tuple[str, ...]: ...
    def in_graph(self, data: dict[str, Any], results: list[Any], options: Any) -> list[Any]: ...


class Derivative(NamedTuple):
    """A kernel's first `outputs` results, as functions of `inputs`.

    `rule` returns a gradient or None for each of `inputs`. `copies` names what it reads again and
    is worth copying where autograd cannot watch it, in case its owner reuses the memory.
    """

    rule: Callable[[Backward], Sequence[Any]]
    inputs: tuple[str, ...]
    copies: tuple[str, ...] = ()
    outputs: int = 1

    def in_graph(self, data: dict[str, Any], results: list[Any], options: Any) -> list[Any]:
        """Return `results`, with the differentiable ones in the graph. Any may be a Ragged."""
        import rlhf_kernels._torch.autograd as autograd  # it imports torch

        named = {name: data[name] for name in self.inputs}
        named |= {name: _snapshot(data[name]) for name in self.copies}
        outputs, returned = results[: self.outputs], results[self.outputs :]
        kept = [*named.values(), *returned]
        # Autograd holds the tensors, so the rule keeps only the layouts around them.
        names, around = list(named), list(map(_without_tensor, kept))
        layouts = list(map(_without_tensor, outputs))

        def rule(upstream: Sequence[Any], wanted: Sequence[bool], tensors: Sequence[Any]) -> Any:
            whole = list(map(_with_tensor, around, tensors))
            again, saved = dict(zip(names, whole, strict=False)), whole[len(names) :]
            gradients = list(map(with_values, layouts, upstream))
            grads = self.rule(Backward(gradients, wanted, again, saved, options))
            # A mask that is a list of tensors may have drawn the gradient to their device.
            pairs = zip(grads, wanted, strict=True)
            return [values_of(grad).cpu() if want else None for grad, want in pairs]

        inputs, saved = [values_of(named[name]) for name in self.inputs], [*map(_tensor_of, kept)]
        attached = autograd.attach([*map(values_of, outputs)], inputs, saved, rule)
        return [*map(with_values, outputs, attached), *returned]


def _snapshot(data: Any) -> Any:
    if _tensor_of(data) is not None:
        return data
    # deepcopy refuses a tensor that is part of a graph.
    return copy.deepcopy(data, {id(x): x.clone() for x in tensors_in(values_of(data))})


def _tensor_of(data: Any) -> Any:
    values = values_of(data)
    return values if is_watched(values) else None


def _without_tensor(data: Any) -> Any:
    return data if _tensor_of(data) is None else with_values(data, None)


def _with_tensor(data: Any, tensor: Any) -> Any:
    return data if tensor is None else with_values(data, tensor)
