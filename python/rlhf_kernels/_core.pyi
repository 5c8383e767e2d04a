from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._typing import Array
from rlhf_kernels.kl import AdaptiveKLResult
from rlhf_kernels.ragged import Ragged

# Data of any layout: the extension checks it.
_In: TypeAlias = object
_Loss: TypeAlias = tuple[Array, Array, dict[str, float]]
_Moments: TypeAlias = tuple[int, float, float]

version: str

def connect(
    ragged: type[Ragged],
    export_array: Callable[..., Any],
    refuse_gradient: Callable[..., None],
    to_tensor: Callable[..., Any],
    /,
) -> None: ...
def set_num_threads(count: int, /) -> None: ...
def num_threads() -> int: ...
def has_openmp() -> bool: ...
def mark_forked() -> None: ...
def available_simd() -> list[str]: ...
def selected_simd() -> str: ...
def select_simd(name: str, /) -> bool: ...
def make_offsets(entries: _In, from_lengths: bool, value_count: int, /) -> object: ...
def copy_offsets(bounds: object, /) -> NDArray[np.int64]: ...
def pack_rows(rows: _In, /) -> Ragged: ...
def adaptive_kl_penalized_reward(
    rewards: _In,
    policy: _In,
    reference: _In,
    mask: _In,
    beta: float,
    target: float,
    factor: float,
    /,
) -> AdaptiveKLResult: ...
def threshold_beta(beta: float, mean_kl: float, target: float, factor: float, /) -> float: ...
def kl(log_probs: _In, ref: _In, mask: _In, estimator: int, per_token: bool, /) -> Array: ...
def kl_backward(
    log_probs: _In,
    ref: _In,
    mask: _In,
    estimator: int,
    upstream: _In,
    wanted: bool,
    ref_wanted: bool,
    /,
) -> tuple[Array, Array]: ...
def shape_rewards(
    rewards: _In,
    log_probs: _In,
    ref: _In,
    mask: _In,
    beta: float,
    estimator: int,
    with_advantages: bool,
    /,
) -> tuple[Array, Array, Array]: ...
def token_rewards(
    rewards: _In, log_probs: _In, ref: _In, mask: _In, beta: float, estimator: int, max_kl: float, /
) -> tuple[Array, Array]: ...
def sequence_lengths(like: _In, mask: _In, /) -> Array: ...
def sequence_sum(x: _In, mask: _In, /) -> Array: ...
def to_tokens(per_response: _In, like: _In, mask: _In, checked: bool, /) -> Array: ...
def gae(
    rewards: _In, values: _In, mask: _In, gamma: float, lam: _In, bootstrap: _In, /
) -> tuple[Array, Array]: ...
def discounted_returns(rewards: _In, mask: _In, gamma: float, /) -> Array: ...
def ppo_advantages(
    rewards: _In,
    log_probs: _In,
    ref: _In,
    values: _In,
    mask: _In,
    beta: float,
    estimator: int,
    gamma: float,
    lam: _In,
    bootstrap: _In,
    /,
) -> tuple[Array, Array, Array]: ...
def moments(x: _In, mask: _In, /) -> _Moments: ...
def merge_moments(
    count: float, mean: float, m2: float, other_count: float, other_mean: float, other_m2: float, /
) -> _Moments: ...
def whiten(x: _In, mask: _In, mean: float, scale: float, /) -> Array: ...
def group_stats(
    rewards: _In, groups: _In, tensors: bool, ddof: int, /
) -> tuple[Array, Array, Array, Array, Array]: ...
def group_advantages(
    rewards: _In,
    groups: _In,
    tensors: bool,
    lengths: _In,
    baseline: int,
    scale: int,
    ddof: int,
    eps: float,
    /,
) -> Array: ...
def policy_loss(
    log_probs: _In,
    old: _In,
    advantages: _In,
    weights: _In,
    ref: _In,
    mask: _In,
    kind: int,
    low: float,
    high: float,
    dual: float,
    tau_pos: float,
    tau_neg: float,
    beta: float,
    estimator: int,
    unbiased_kl: bool,
    by_sequence: bool,
    denominator: float,
    /,
) -> _Loss: ...
def value_loss(
    values: _In,
    old: _In,
    returns: _In,
    mask: _In,
    clip: float,
    by_sequence: bool,
    denominator: float,
    /,
) -> _Loss: ...
def bradley_terry_loss(chosen: _In, rejected: _In, margin: _In, /) -> _Loss: ...
def scale_gradient(grad: _In, upstream: float, /) -> Array: ...
def overlong_penalty(lengths: _In, limit: float, buffer: float, /) -> Array: ...
def importance_weights(
    log_probs: _In,
    rollout: _In,
    mask: _In,
    per_sequence: bool,
    low: float,
    high: float,
    cap: float,
    /,
) -> Array: ...
def log_probs_and_entropy(
    logits: _In, tokens: _In, mask: _In, temperature: float, /
) -> tuple[Array, Array, object]: ...
def log_probs_and_entropy_backward(
    logits: _In,
    tokens: _In,
    mask: _In,
    temperature: float,
    state: object,
    from_log_probs: _In,
    from_entropy: _In,
    /,
) -> Array: ...
def exact_kl(logits: _In, ref: _In, mask: _In, temperature: float, /) -> tuple[Array, object]: ...
def exact_kl_backward(
    logits: _In,
    ref: _In,
    mask: _In,
    temperature: float,
    state: object,
    upstream: _In,
    wanted: bool,
    ref_wanted: bool,
    /,
) -> tuple[Array, Array]: ...
