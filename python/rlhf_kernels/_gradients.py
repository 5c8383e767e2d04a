"""Puts results into torch's graph, without importing torch until one must be."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Sequence
from typing import Any

from rlhf_kernels._inputs import is_tensor, requires_grad, tensors_in
from rlhf_kernels.ragged import values_of

# (upstream gradients, which inputs want one, *inputs, *constants) -> a gradient or None per input
Backward = Callable[..., Sequence[Any]]


def wanted(first: object, second: object = None) -> bool:
    """Whether a result that depends on these must carry a gradient."""
    return "torch" in sys.modules and (_tracked(values_of(first)) or _tracked(values_of(second)))


def _tracked(value: Any) -> bool:
    if not is_tensor(value):
        return False
    if sys.modules["torch"].autograd.forward_ad.unpack_dual(value).tangent is not None:
        raise TypeError("rlhf_kernels has no forward-mode derivatives: use backward()")
    return requires_grad(value)


def snapshot(data: Any) -> Any:
    """Copy what autograd cannot watch, in case its owner reuses it before the backward pass."""
    values = values_of(data)
    if is_tensor(values) and not values.is_inference():
        return data
    # deepcopy refuses a tensor that is part of a graph.
    return copy.deepcopy(data, {id(tensor): tensor.clone() for tensor in tensors_in(values)})


def attach(
    outputs: Sequence[Any], inputs: Sequence[Any], constants: Sequence[Any], backward: Backward
) -> tuple[Any, ...]:
    """Return `outputs` as functions of `inputs`. Any of them may be a Ragged.

    `backward` gets its tensors back as arguments and must not close over them, so that autograd
    frees them, offloads them and notices if they are changed in place.
    """
    from rlhf_kernels._autograd import attach

    return attach(outputs, inputs, list(map(snapshot, constants)), backward)
