"""The one autograd Function behind every differentiable result."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch

from rlhf_kernels._torch import private
from rlhf_kernels._torch.opaque import opaque

# (the outputs' gradients, which inputs want one, the saved tensors) -> the inputs' gradients
Rule: TypeAlias = Callable[[Sequence[Any], Sequence[bool], Sequence[Any]], Sequence[Any]]


def attach(
    outputs: Sequence[Any], inputs: Sequence[Any], saved: Sequence[Any], rule: Rule
) -> Sequence[Any]:
    """Return `outputs` as functions of `inputs`.

    Autograd frees and offloads the tensors in `saved`, and notices if one is changed in place.
    """
    return _Computed.apply((outputs, saved, rule), *inputs)  # type: ignore[no-untyped-call, no-any-return]


class _Computed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: tuple[Any, ...], *_: Any) -> tuple[Any, ...]:
        outputs, saved, ctx.rule = call
        ctx.save_for_backward(*saved)
        # A view made inside a Function could not be changed in place afterwards.
        return tuple(map(torch.Tensor.detach, outputs))

    @staticmethod
    @opaque
    def backward(ctx: Any, *upstream: torch.Tensor) -> tuple[Any, ...]:
        saved = ctx.saved_tensors
        creates_graph = torch.is_grad_enabled()
        rule = torch.no_grad()(ctx.rule) if creates_graph else ctx.rule
        grads = rule(upstream, ctx.needs_input_grad[1:], saved)
        if not private.graph_is_retained():
            del ctx.rule  # as autograd frees what was saved: it may hold a teacher's logits
        if creates_graph:
            grads = [
                None if grad is None else _FirstDerivative.apply(grad, *saved, *upstream)  # type: ignore[no-untyped-call]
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


def lend(tensor: torch.Tensor) -> tuple[torch.Tensor, Callable[[torch.Tensor], bool]]:
    """Let a backward pass reuse a tensor that is saved and returned, once the caller drops it.

    Returns:
        The alias to return; autograd still notices if it is changed in place. And a test for the
        backward pass: given the saved tensor, whether nothing will read its memory again.
    """
    memory, alias = tensor.numpy(), tensor.detach()
    # Every view of the alias shares this new storage, which alone keeps `memory` alive.
    alias.data = torch.from_numpy(memory)
    borrowed, original = weakref.ref(memory), weakref.ref(tensor)

    def is_free(saved: torch.Tensor) -> bool:
        # A hook on saved tensors, such as checkpointing's, hands back another one.
        return borrowed() is None and saved is original() and not private.graph_is_retained()

    return alias, is_free
