"""Which of verl's batches we take. A TypeError or ValueError hands the call back to verl."""

from __future__ import annotations

import torch


def check_batch(rewards: torch.Tensor, *others: torch.Tensor) -> None:
    """Refuse a batch for which verl's results would differ from ours in kind."""
    for tensor in (rewards, *others):
        if not isinstance(tensor, torch.Tensor) or tensor.is_nested:
            raise TypeError(f"expected a padded tensor, got {type(tensor).__name__}")
        if not tensor.is_cpu:
            raise TypeError(f"a tensor is on {tensor.device}")
        if tensor.requires_grad:
            raise TypeError("a tensor requires grad")
        # verl's results have the widest type of its inputs, and ours that of the rewards.
        widest = torch.promote_types(rewards.dtype, tensor.dtype)
        if widest != rewards.dtype or widest not in (torch.float32, torch.float64):
            raise TypeError(f"the rewards are {rewards.dtype} and the results would be {widest}")
    # A single column would be read as one number a response.
    if rewards.ndim != 2 or rewards.shape[0] < 1 or rewards.shape[1] < 2:
        raise ValueError(f"the rewards have shape {list(rewards.shape)}")
