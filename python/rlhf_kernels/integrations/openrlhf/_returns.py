"""OpenRLHF's two loops over a response's tokens, under its names and signatures.

It zeroes what is masked and still discounts across a hole, so our scans get no mask.
"""

from __future__ import annotations

from typing import Any

import rlhf_kernels as rk
from rlhf_kernels.integrations._swapping import HandBack, option


def get_cumulative_returns(self: object, rewards: Any, action_mask: Any, gamma: float) -> Any:
    returns = rk.discounted_returns(
        _zeroed(rewards, action_mask), gamma=option("gamma", gamma, 1.0)
    )
    return returns.to(rewards.dtype)


def get_advantages_and_returns(
    self: object, values: Any, rewards: Any, action_mask: Any, gamma: float, lambd: float
) -> tuple[Any, Any]:
    values, rewards = _zeroed(values, action_mask), _zeroed(rewards, action_mask)
    if rewards.itemsize < max(4, values.itemsize):  # its sums would be narrower or wider than ours
        raise HandBack(f"the rewards are {rewards.dtype} and the values {values.dtype}")
    if rewards.shape != values.shape:
        raise HandBack(f"the shapes are {list(rewards.shape)} and {list(values.shape)}")
    gamma, lambd = option("gamma", gamma, 1.0), option("lambd", lambd, 1.0)
    advantages, returns = rk.gae(rewards, values, gamma=gamma, lam=lambd)
    return advantages, returns


def _zeroed(x: Any, mask: Any) -> Any:
    import torch

    if type(x) is not torch.Tensor or (x.requires_grad and torch.is_grad_enabled()):
        raise HandBack("a tensor is a subclass, or requires grad")
    if not x.is_cpu or not x.is_floating_point():
        raise HandBack(f"a tensor is {x.dtype}, on {x.device}")
    # A single column would be read as one number per response.
    if x.ndim != 2 or x.shape[1] < 2:
        raise HandBack(f"a tensor has shape {list(x.shape)}")
    return x if mask is None else x * mask
