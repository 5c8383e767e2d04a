"""Derivatives of any order, in both modes, for a map that only moves values and adds constants."""

from __future__ import annotations

from typing import Any

import torch

from rlhf_kernels._torch.opaque import opaque


class Affine(torch.autograd.Function):
    """`move.linear()` is the map without its constants, and `move.adjoint()` that one's adjoint."""

    @staticmethod
    def forward(ctx: Any, values: torch.Tensor, move: Any) -> Any:
        ctx.move = move
        return move.forward(values)

    @staticmethod
    @opaque
    def backward(ctx: Any, *upstream: torch.Tensor) -> tuple[Any, None]:
        return ctx.move.adjoint()(upstream[0]), None

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor) -> Any:
        return ctx.move.linear()(tangents[0])
