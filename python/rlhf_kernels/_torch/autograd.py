"""The one autograd Function behind every differentiable result."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import torch

from rlhf_kernels._arrays.loan import lend
from rlhf_kernels._arrays.packed import values_of, with_values
from rlhf_kernels._call.derivative import Backward, Derivative
from rlhf_kernels._torch.opaque import opaque
from rlhf_kernels._torch.tensors import is_watched, tensors_in


def attach(
    derivative: Derivative, data: dict[str, Any], results: Sequence[Any], options: dict[str, Any]
) -> list[Any]:
    """Return `results`, with the differentiable ones in the graph. Any of them may be a Ragged."""
    kept = {name: data[name] for name in derivative.inputs}
    kept |= {name: _snapshot(data[name]) for name in derivative.copies}
    outputs, saved = results[: derivative.outputs], results[derivative.outputs :]
    returned, is_free = list(saved), None
    if derivative.reuses:
        alias, is_free = lend(values_of(saved[0]))
        returned[0] = with_values(saved[0], alias)
    attached = _Kernel.apply(  # type: ignore[no-untyped-call]
        (derivative, kept, outputs, saved, options, is_free),
        *(values_of(kept[name]) for name in derivative.inputs),
    )
    return [*map(with_values, outputs, attached), *returned]


def _snapshot(data: Any) -> Any:
    if _tensor_of(data) is not None:
        return data
    # deepcopy refuses a tensor that is part of a graph.
    return copy.deepcopy(data, {id(x): x.clone() for x in tensors_in(values_of(data))})


def _tensor_of(data: Any) -> torch.Tensor | None:
    values = values_of(data)
    return values if is_watched(values) else None


def _without_tensor(data: Any) -> Any:
    return data if _tensor_of(data) is None else with_values(data, None)


def _with_tensor(data: Any, tensor: torch.Tensor | None) -> Any:
    return data if tensor is None else with_values(data, tensor)


class _Kernel(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: tuple[Any, ...], *_: Any) -> tuple[Any, ...]:
        ctx.derivative, data, outputs, saved, ctx.options, ctx.is_free = call
        # Tensors go through save_for_backward, so that autograd frees them, offloads them and
        # notices if they are changed in place. Only the layouts around them stay on ctx.
        kept = [*data.values(), *saved]
        ctx.save_for_backward(*map(_tensor_of, kept))
        ctx.names, ctx.kept = list(data), list(map(_without_tensor, kept))
        ctx.layouts = tuple(map(_without_tensor, outputs))
        # A view made inside a Function could not be changed in place afterwards.
        return tuple(values_of(output).detach() for output in outputs)

    @staticmethod
    @opaque
    def backward(ctx: Any, *upstream: torch.Tensor) -> tuple[Any, ...]:
        saved, wanted = ctx.saved_tensors, ctx.needs_input_grad[1:]
        kept = list(map(_with_tensor, ctx.kept, saved))
        data, results = dict(zip(ctx.names, kept, strict=False)), kept[len(ctx.names) :]
        gradients = list(map(with_values, ctx.layouts, upstream))
        may_reuse = ctx.is_free is not None and ctx.is_free(values_of(results[0]))
        back = Backward(gradients, wanted, data, results, ctx.options, may_reuse)
        with torch.no_grad():
            grads = ctx.derivative.rule(back)
        grads = [
            # A mask that is a list of tensors may have drawn the gradient to their device.
            values_of(grad).cpu() if want else None
            for grad, want in zip(grads, wanted, strict=True)
        ]
        if torch.is_grad_enabled():  # create_graph=True
            sources = (*saved[: len(wanted)], *upstream)
            grads = [
                None if grad is None else _FirstDerivative.apply(grad, *sources)  # type: ignore[no-untyped-call]
                for grad in grads
            ]
        return (None, *grads)


class _FirstDerivative(torch.autograd.Function):
    """Raises if differentiated. `once_differentiable` would let that pass as a constant."""

    @staticmethod
    def forward(ctx: Any, grad: torch.Tensor, *_: Any) -> torch.Tensor:
        return grad.detach()

    @staticmethod
    def backward(ctx: Any, *_: torch.Tensor) -> Any:
        raise RuntimeError(
            "rlhf_kernels has no second derivatives: write this term in plain torch for those"
        )
