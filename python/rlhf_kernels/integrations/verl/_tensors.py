"""Which of verl's batches we take, and their valid tokens in either layout.

Our functions get per-token data as padded tensors, or as Ragged if those only pose as padded.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

import rlhf_kernels as rk
from rlhf_kernels import _core
from rlhf_kernels._call.run import run
from rlhf_kernels.integrations._swapping import HandBack
from rlhf_kernels.integrations.verl._unpadded import Unpadded, padded, rows_of


def check_plain(*tensors: Tensor, nested: bool = False) -> None:
    """Refuse what is not on the CPU, is part of a graph, or is another kind of tensor."""
    layout = torch.jagged if nested else torch.strided
    for tensor in tensors:
        is_plain = nested or type(tensor) in (Tensor, Unpadded)
        if not is_plain or getattr(tensor, "layout", None) != layout or tensor.is_nested != nested:
            kind = "jagged" if nested else "padded"
            raise HandBack(f"expected a {kind} tensor, got {type(tensor).__name__}")
        if not tensor.is_cpu:
            raise HandBack(f"a tensor is on {tensor.device}")
        if tensor.requires_grad:
            raise HandBack("a tensor requires grad")


def take(first: Tensor, *others: Tensor) -> list[Any]:
    """The tensors, in one layout. Refuses those for which verl's results would differ in kind."""
    tensors = [first, *others]
    check_plain(*tensors)
    for tensor in tensors:
        # verl's results have the widest type of its inputs, and ours that of the first.
        widest = torch.promote_types(first.dtype, tensor.dtype)
        if widest != first.dtype or widest not in (torch.float32, torch.float64):
            raise HandBack(f"the first input is {first.dtype} and the results would be {widest}")
        # A single column would be read as one number per response.
        if tensor.shape != first.shape or first.ndim != 2 or first.shape[1] < 2:
            raise HandBack(f"the shapes are {list(first.shape)} and {list(tensor.shape)}")
    if not first.shape[0]:
        raise HandBack("there are no rows")
    rows: list[Any] = list(map(rows_of, tensors))
    if all(x is not None and np.array_equal(x.offsets, rows[0].offsets) for x in rows):
        return rows
    return list(padded(tensors))


def take_log_probs(trainer: Tensor, sampler: Tensor, mask: Tensor) -> list[Any]:
    check_plain(trainer, sampler)
    if sampler.dtype != trainer.dtype:  # verl would work on each in its own type
        raise HandBack(f"the log-probs are {trainer.dtype} and {sampler.dtype}")
    return take(trainer, sampler, mask)


def give(result: Any, like: Tensor) -> Tensor:
    """The inverse of `take`, for a per-token result."""
    return Unpadded(result, like.shape[1]) if isinstance(result, rk.Ragged) else result


def flat(x: Any) -> Tensor:
    """All positions of either layout. It is a view, unless `x` is a slice of a wider tensor."""
    values: Tensor = x.values if isinstance(x, rk.Ragged) else x.reshape(-1)
    return values


def narrow(mask: Any) -> Any:
    """Shrink an int64 mask, which outweighs the data, to int8, for reading it more than once.

    Unlike a cast, this never turns an entry that the kernels would refuse into 0 or 1.
    """
    if isinstance(mask, rk.Ragged):
        return mask.with_values(narrow(mask.values[None])[0])
    return run(_core.narrow_mask, {"entries": mask})[0] if mask.dtype == torch.int64 else mask


class ValidTokens:
    """Takes the tokens that a mask keeps out of data in its layout, and puts them back."""

    def __init__(self, mask: Any) -> None:
        self._mask = narrow(mask)
        self._lengths = rk.sequence_lengths(self._mask, mask=self._mask)
        if self._lengths.sum() < 2:
            raise HandBack("there are fewer than two valid tokens")  # verl has its own rules

    def pack(self, x: Any) -> rk.Ragged:
        if not isinstance(x, rk.Ragged):
            return rk.Ragged.from_padded(x, self._mask)
        if self._lengths.sum() == len(x.values):
            return x
        one_row = rk.Ragged.from_padded(x.values[None], self._mask.values[None])
        return rk.Ragged.from_lengths(one_row.values, self._lengths)

    def unpack(self, values: Tensor) -> Any:
        if (mask := flat(self._mask)).dtype == torch.bfloat16:
            raise HandBack("the mask is bfloat16, which NumPy lacks")
        kept, valid = values.numpy(), mask.numpy() != 0
        positions = np.zeros(valid.shape, kept.dtype)
        positions[valid] = kept
        if isinstance(self._mask, rk.Ragged):
            return self._mask.with_values(torch.from_numpy(positions))
        return torch.from_numpy(positions).view(self._mask.shape)
