"""What a user would write in Numba: packed where possible, parallel, fastmath and unchecked."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

jit: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.njit(parallel=True, fastmath=True)
prange: Callable[[int], range] = numba.prange


@jit
def sequence_k1(policy: Any, ref: Any, offsets: Any) -> Any:
    out = np.empty(len(offsets) - 1, np.float32)
    for row in prange(len(out)):
        a, b = policy[offsets[row] : offsets[row + 1]], ref[offsets[row] : offsets[row + 1]]
        total = 0.0
        for t in range(len(a)):
            total += a[t] - b[t]
        out[row] = total
    return out


@jit
def masked_k1(policy: Any, ref: Any, mask: Any, offsets: Any) -> Any:
    out = np.empty(len(offsets) - 1, np.float32)
    for row in prange(len(out)):
        a, b = policy[offsets[row] : offsets[row + 1]], ref[offsets[row] : offsets[row + 1]]
        keep = mask[offsets[row] : offsets[row + 1]]
        total: Any = 0.0
        for t in range(len(a)):
            d = a[t] - b[t]
            total += d if keep[t] else np.float32(0)
        out[row] = total
    return out


@jit
def one_row_k1(policy: Any, ref: Any) -> Any:
    total = 0.0
    for t in prange(len(policy)):
        total += policy[t] - ref[t]
    return total


@jit
def padded_k1(policy: Any, ref: Any, mask: Any) -> Any:
    out = np.empty(len(policy), np.float32)
    for row in prange(len(out)):
        total = 0.0
        for t in range(policy.shape[1]):
            if mask[row, t]:
                total += policy[row, t] - ref[row, t]
        out[row] = total
    return out


@jit
def sequence_k3(policy: Any, ref: Any, offsets: Any) -> Any:
    out = np.empty(len(offsets) - 1, np.float32)
    for row in prange(len(out)):
        a, b = policy[offsets[row] : offsets[row + 1]], ref[offsets[row] : offsets[row + 1]]
        total = 0.0
        for t in range(len(a)):
            u = min(b[t] - a[t], np.float32(20))
            total += np.exp(u) - np.float32(1) - u
        out[row] = total
    return out


@jit
def ppo(
    rewards: Any,
    policy: Any,
    ref: Any,
    values: Any,
    offsets: Any,
    beta: float,
    lam: float,
    advantages: Any,
    returns: Any,
) -> Any:
    kl = np.empty(len(rewards), np.float32)
    for row in prange(len(rewards)):
        advantage, following, total = 0.0, np.float64(rewards[row]), 0.0
        for step in range(offsets[row + 1] - offsets[row]):
            t = np.uint64(offsets[row + 1] - 1 - step)
            d = policy[t] - ref[t]
            total += d
            advantage = following - beta * d - values[t] + lam * advantage
            advantages[t], returns[t] = advantage, advantage + values[t]
            following = np.float64(values[t])
        kl[row] = total
    return advantages, returns, kl


@jit
def policy_loss(
    policy: Any, old: Any, ref: Any, advantages: Any, offsets: Any, beta: Any, grad: Any
) -> Any:
    one, share, loss = np.float32(1), np.float32(1 / len(policy)), 0.0
    for row in prange(len(advantages)):
        total = 0.0
        for step in range(offsets[row + 1] - offsets[row]):
            t = np.uint64(offsets[row] + step)
            ratio, u = np.exp(policy[t] - old[t]), ref[t] - policy[t]
            plain, e = -advantages[row] * ratio, np.exp(u)
            held = -advantages[row] * min(max(ratio, np.float32(0.8)), np.float32(1.2))
            total += max(plain, held) + beta * (e - one - u)
            grad[t] = share * ((np.float32(0) if held > plain else plain) + beta * (one - e))
        loss += total
    return loss * share, grad


def has_vector_exp() -> bool:
    """Numba only has one with Intel's SVML. Without, it calls the C library's for each token."""
    loop: Any = numba.njit(fastmath=True)(lambda x: np.exp(x))
    loop(np.zeros(64, np.float32))
    return any(prefix in loop.inspect_asm(loop.signatures[0]) for prefix in ("__svml_", "_ZGV"))
