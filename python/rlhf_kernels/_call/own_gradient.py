"""The backward pass of a loss whose kernel has already computed its gradient."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rlhf_kernels import _core
from rlhf_kernels._call.run import run
from rlhf_kernels._export.containers import values_of, with_values
from rlhf_kernels._torch.tensors import is_watched


class OwnGradient(NamedTuple):
    """For the results (loss, its gradient with respect to the one input, metrics).

    If the caller has dropped that gradient by the backward pass, autograd gets it with no copy.
    """

    inputs: tuple[str]
    copies: tuple[()] = ()

    def in_graph(self, data: dict[str, Any], results: list[Any], options: Any) -> list[Any]:
        import rlhf_kernels._torch.autograd as autograd  # it imports torch

        (loss, grad, metrics), given = results, values_of(data[self.inputs[0]])
        # Autograd holds the gradient, so the rule keeps only the layout around it.
        values, layout = values_of(grad), with_values(grad, None)
        alias, is_free = autograd.lend(values)

        def rule(upstream: Sequence[Any], _: Sequence[bool], saved: Sequence[Any]) -> list[Any]:
            factor, own = upstream[0].item(), saved[0]
            # Autograd may adopt what it gets as `.grad` and add to it, so one in use is copied.
            if not (is_free(own) and math.isfinite(factor)):
                scaled = run(
                    _core.scale_gradient, {"grad": with_values(layout, own)}, upstream=factor
                )
                return [values_of(scaled[0])]
            if factor != 1:
                # Not with torch, whose threads would ignore our settings and hang after a fork.
                with np.errstate(all="ignore"):
                    np.multiply(own.numpy(), factor, out=own.numpy())
            return [own.detach()]

        # With the input saved too, a second derivative reaches the node that refuses it.
        saved = values, given if is_watched(given) else None
        (loss,) = autograd.attach((loss,), (given,), saved, rule)
        return [loss, with_values(grad, alias), metrics]
