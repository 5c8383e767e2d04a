"""The one autograd Function behind every differentiable result; see `_gradients.attach`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from rlhf_kernels.ragged import values_of, with_values


def attach(
    outputs: Sequence[Any],
    inputs: Sequence[Any],
    constants: Sequence[Any],
    backward: Callable[..., Sequence[Any]],
) -> tuple[Any, ...]:
    results = _Kernel.apply(  # type: ignore[no-untyped-call]
        (tuple(outputs), tuple(inputs), tuple(constants), backward), *map(values_of, inputs)
    )
    return tuple(map(with_values, outputs, results))


def _tensor_of(data: Any) -> torch.Tensor | None:
    values = values_of(data)
    # Autograd refuses to save what was made under inference_mode, so that is kept as it is.
    return values if isinstance(values, torch.Tensor) and not values.is_inference() else None


def _without_tensor(data: Any) -> Any:
    return data if _tensor_of(data) is None else with_values(data, None)


def _with_tensor(data: Any, tensor: torch.Tensor | None) -> Any:
    return data if tensor is None else with_values(data, tensor)


class _Kernel(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: tuple[Any, ...], *_: Any) -> tuple[Any, ...]:
        outputs, inputs, constants, ctx.rule = call
        ctx.save_for_backward(*map(_tensor_of, inputs + constants))
        ctx.arguments = tuple(map(_without_tensor, inputs + constants))
        ctx.layouts = tuple(map(_without_tensor, outputs))
        # A view made inside a Function could not be changed in place afterwards.
        return tuple(values_of(output).detach() for output in outputs)

    @staticmethod
    def backward(ctx: Any, *upstream: torch.Tensor) -> tuple[Any, ...]:
        saved, wanted = ctx.saved_tensors, ctx.needs_input_grad[1:]
        with torch.no_grad():
            grads = ctx.rule(
                tuple(map(with_values, ctx.layouts, upstream)),
                wanted,
                *map(_with_tensor, ctx.arguments, saved),
            )
        grads = [
            values_of(grad) if want else None for grad, want in zip(grads, wanted, strict=True)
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
