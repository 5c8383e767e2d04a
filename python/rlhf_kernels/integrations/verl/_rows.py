"""verl's loops over a batch's rows: cutting out the responses, and balancing them over ranks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import rlhf_kernels as rk
from rlhf_kernels.integrations._swapping import HandBack
from rlhf_kernels.integrations.verl._tensors import check_plain
from rlhf_kernels.integrations.verl._unpadded import rows_of


def response_from_nested(tensor: Any, response_mask: Any) -> Any:
    """What a model says about a response's tokens lies one place before them."""
    check_plain(tensor, response_mask, nested=True)
    if tensor.size(0) != response_mask.size(0):
        raise HandBack("the tensor and the mask have different rows")
    ends = tensor.offsets().numpy()[1:] - 1
    return _stretches(tensor.values(), ends - _lengths(response_mask), ends)


def response_to_nested(tensor: torch.Tensor, response_mask: Any) -> Any:
    check_plain(tensor)
    check_plain(response_mask, nested=True)
    if tensor.ndim != 2 or tensor.size(0) != response_mask.size(0):
        raise HandBack(f"the tensor has shape {list(tensor.shape)}")
    if (rows := rows_of(tensor)) is None:
        values, starts = tensor.reshape(-1), np.arange(len(tensor)) * tensor.size(-1)
    else:
        values, starts = rows.values, rows.offsets[:-1]
    return _stretches(values, starts, starts + _lengths(response_mask))


def _lengths(jagged: Any) -> NDArray[np.int64]:
    offsets: NDArray[np.int64] = jagged.offsets().numpy()
    return np.diff(offsets)


def _stretches(values: torch.Tensor, starts: NDArray[np.int64], ends: NDArray[np.int64]) -> Any:
    """A jagged copy of them. With the gaps between them as rows too, they are every other row."""
    if not len(starts):
        raise HandBack("there are no rows")
    if values.ndim != 1:
        raise HandBack("there is more than one number per token")
    edges = np.concatenate([[0], np.column_stack([starts, ends]).ravel(), [len(values)]])
    if (np.diff(edges) < 0).any():
        raise HandBack("a response is longer than its row")
    return rk.Ragged(values, edges)[1::2].to_nested()


def get_seqlen_balanced_partitions(
    original: Callable[..., Any], seqlen_list: Any, k_partitions: int, equal_size: bool
) -> Any:
    """verl's own algorithm, on Python's integers: it compares a tensor's entries one by one."""
    if isinstance(seqlen_list, torch.Tensor) and seqlen_list.dtype == torch.int64:
        check_plain(seqlen_list)
        seqlen_list = seqlen_list.tolist()
    return original(seqlen_list, k_partitions, equal_size)
