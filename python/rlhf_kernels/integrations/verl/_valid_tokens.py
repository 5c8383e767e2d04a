"""Work on a batch's valid tokens alone, whichever layout `take` has given it."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

import rlhf_kernels as rk
from rlhf_kernels.integrations._refusals import HandBack
from rlhf_kernels.integrations.verl._tensors import flat, narrow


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
