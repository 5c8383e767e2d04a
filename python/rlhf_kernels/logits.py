"""Log-probabilities, entropy and exact KL from a full vocabulary of logits, with no temporary of
the logits' size. A logit of -inf bans its token.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic

from rlhf_kernels import _core
from rlhf_kernels._call.derivative import Backward, Derivative
from rlhf_kernels._call.options import number
from rlhf_kernels._call.run import run
from rlhf_kernels._export.containers import as_real_array
from rlhf_kernels._torch import tensors
from rlhf_kernels._torch.opaque import opaque
from rlhf_kernels._torch.tensors import is_watched, requires_grad
from rlhf_kernels._typing import A, Dense, NamedTuple, T_co


class LogProbsAndEntropy(NamedTuple, Generic[T_co]):
    """What `log_probs_and_entropy` returns. Both fields have the shape of `tokens`.

    Attributes:
        log_probs: The log-probability of each token.
        entropy: The entropy of the whole distribution at each position, in nats.
    """

    log_probs: T_co
    entropy: T_co


@opaque
def log_probs_and_entropy(
    logits: Dense[A], tokens: Dense[A], *, temperature: float = 1.0, mask: Dense[A] | None = None
) -> LogProbsAndEntropy[A]:
    """Each token's log-probability under softmax(logits / temperature), and that entropy.

    Both carry gradients to `logits`.

    Args:
        logits: `[..., V]`. A slice such as `logits[:, :-1]` is read in place.
        tokens: `[...]` integers. They are never shifted.
        temperature: Above 0. Use the one that the tokens were sampled at.
        mask: `[...]`, 1 where a position counts. The others may hold anything and give 0.

    Returns:
        `log_probs` and `entropy`, both `[...]`, in nats.

    Examples:
        >>> result = log_probs_and_entropy([[0.0, float("-inf"), 0.0]], [0])
        >>> result.log_probs.round(4), result.entropy.round(4)
        (array([-0.6931]), array([0.6931]))
    """
    temperature = number("temperature", temperature, 0.0, above=True)
    data = _rectangular({"logits": logits}, tokens=tokens, mask=mask)
    log_probs, entropy, _ = run(
        _core.log_probs_and_entropy, data, _ENTROPY_DERIVATIVE, temperature=temperature
    )
    return LogProbsAndEntropy(log_probs, entropy)


def _entropy_backward(back: Backward) -> Sequence[Any]:
    upstream = {"from_log_probs": back.upstream[0], "from_entropy": back.upstream[1]}
    kernel = _core.log_probs_and_entropy_backward
    return run(kernel, back.data | upstream, saved=back.saved[0], **back.options)


_ENTROPY_DERIVATIVE = Derivative(_entropy_backward, ("logits",), ("tokens", "mask"), outputs=2)


@opaque
def exact_kl(
    logits: Dense[A],
    ref_logits: Dense[A],
    *,
    temperature: float = 1.0,
    mask: Dense[A] | None = None,
) -> A:
    """KL(softmax(logits / T) || softmax(ref_logits / T)) at each position.

    Both arguments get gradients. They are never copied, so the backward pass raises RuntimeError
    if one has been changed in place.

    Args:
        logits: The policy's, `[..., V]`. A logit of -inf bans its token.
        ref_logits: The reference model's, of the same shape.
        temperature: T, above 0.
        mask: `[...]`, 1 where a position counts. The others may hold anything and give 0.

    Returns:
        `[...]`, in nats; infinite where only the reference bans a token.

    Examples:
        >>> exact_kl([[0.0, float("-inf")]], [[0.0, 0.0]]).round(4)
        array([0.6931])
    """
    temperature = number("temperature", temperature, 0.0, above=True)
    data = _rectangular({"logits": logits, "ref_logits": ref_logits}, mask=mask)
    options = {"temperature": temperature, "unwatched": _unwatched(data)}
    kl: A = run(_core.exact_kl, data, _KL_DERIVATIVE, **options)[0]
    return kl


def _unwatched(data: dict[str, Any]) -> int:
    """Which logits the kernel checks for changes, in autograd's place: the extension's enum."""
    logits, ref_logits = data["logits"], data["ref_logits"]
    if requires_grad(ref_logits) and not is_watched(logits):
        return 1
    return 2 if requires_grad(logits) and not is_watched(ref_logits) else 0


def _kl_backward(back: Backward) -> Sequence[Any]:
    data = {**back.data, "upstream": back.upstream[0]}
    wanted = {"grad": back.wanted[0], "ref_grad": back.wanted[1]}
    return run(_core.exact_kl_backward, data, saved=back.saved[0], **wanted, **back.options)


_KL_DERIVATIVE = Derivative(_kl_backward, ("logits", "ref_logits"), copies=("mask",))


def _rectangular(logits: dict[str, Any], **others: Any) -> dict[str, Any]:
    """Here nested lists are arrays of any rank, and not rows of different lengths."""
    for name, value in logits.items():
        if isinstance(value, (list, tuple)):
            tensors.refuse_gradient(value, name)
    data = {
        name: value if value is None or _is_dense_tensor(value) else as_real_array(value, name)
        for name, value in (logits | others).items()
    }
    for name, value in data.items():
        if tensors.is_off_cpu(value) and not value.is_meta:
            raise TypeError(
                f"{name} is on {value.device}, but the logits functions run on the CPU only, "
                f"since logits are too large to copy: use torch there, or pass {name}.cpu()"
            )
    return data


def _is_dense_tensor(value: Any) -> bool:
    return tensors.is_tensor(value) and not value.is_nested
