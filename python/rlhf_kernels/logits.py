"""Log-probabilities, entropy and divergences over a whole vocabulary, from logits or from a `Head`,
with no temporary of the logits' size. A logit of -inf bans its token.
"""

from __future__ import annotations

from typing import Generic

from rlhf_kernels._call.options import number
from rlhf_kernels._logits import divergences, reading
from rlhf_kernels._logits import log_probs as _log_probs
from rlhf_kernels._logits.batch import Batch
from rlhf_kernels._logits.head import Head as Head
from rlhf_kernels._torch.opaque import opaque
from rlhf_kernels._typing import A, Dense, NamedTuple, T_co


class LogProbsAndEntropy(NamedTuple, Generic[T_co]):
    """What `log_probs_and_entropy` returns.

    Attributes:
        log_probs: The log-probability of each token, in the shape of `tokens`.
        entropy: The entropy of the whole distribution at each position, in nats.
    """

    log_probs: T_co
    entropy: T_co


@opaque
def log_probs_and_entropy(
    logits: Dense[A] | Head[A],
    tokens: Dense[A],
    *,
    temperature: float = 1.0,
    mask: Dense[A] | None = None,
    support: Dense[A] | None = None,
) -> LogProbsAndEntropy[A]:
    """Each token's log-probability under softmax(logits / temperature), and that entropy.

    Both carry gradients to `logits`.

    Args:
        logits: `[..., V]`, or a `Head`. A slice such as `logits[:, :-1]` is read in place.
        tokens: `[...]` integers, which are never shifted. Or `[..., K]`, several for each
            position; an id of -1 there gives 0.
        temperature: Above 0. Use the one that the tokens were sampled at.
        mask: `[...]`, 1 where a position counts. The others may hold anything and give 0.
        support: `[..., K]`, padded with -1: the ids that top-k or top-p left the sampler. Log-probs
            are normalised over them, and a token outside them raises ValueError. The entropy stays
            that of the whole vocabulary.

    Returns:
        `log_probs` in the shape of `tokens`, and `entropy` as `[...]`, in nats.

    Examples:
        >>> result = log_probs_and_entropy([[0.0, float("-inf"), 0.0]], [0])
        >>> result.log_probs.round(4), result.entropy.round(4)
        (array([-0.6931]), array([0.6931]))
    """
    temperature = _temperature(temperature)
    batch = Batch({"logits": logits}, tokens=tokens, mask=mask, support=support)
    return LogProbsAndEntropy(*_log_probs.log_probs_and_entropy(batch, temperature))


@opaque
def exact_kl(
    logits: Dense[A] | Head[A],
    ref_logits: Dense[A] | Head[A],
    *,
    temperature: float = 1.0,
    mask: Dense[A] | None = None,
) -> A:
    """KL(softmax(logits / T) || softmax(ref_logits / T)) at each position.

    Both arguments get gradients. They are never copied, so the backward pass raises RuntimeError
    if one has been changed in place.

    Args:
        logits: The policy's: `[..., V]`, or a `Head`. A logit of -inf bans its token.
        ref_logits: The reference model's, likewise. Two heads may differ in H.
        temperature: T, above 0.
        mask: `[...]`, 1 where a position counts. The others may hold anything and give 0.

    Returns:
        `[...]`, in nats; infinite where only the reference bans a token.

    Examples:
        >>> exact_kl([[0.0, float("-inf")]], [[0.0, 0.0]]).round(4)
        array([0.6931])
    """
    temperature = _temperature(temperature)
    batch = Batch({"logits": logits, "ref_logits": ref_logits}, mask=mask)
    kl: A = divergences.exact_kl(batch, temperature)
    return kl


@opaque
def jsd(
    logits: Dense[A] | Head[A],
    ref_logits: Dense[A] | Head[A],
    *,
    mix: float = 0.5,
    temperature: float = 1.0,
    mask: Dense[A] | None = None,
) -> A:
    """The generalised Jensen-Shannon divergence at each position, as in GKD (arXiv:2306.13649).

    With p and q the two softmaxes and m = (1 - mix) * p + mix * q, it is
    mix * KL(q || m) + (1 - mix) * KL(p || m). Both arguments get gradients, as in `exact_kl`.

    Args:
        logits: The student's: `[..., V]`, or a `Head`. They give p.
        ref_logits: The teacher's, likewise. They give q.
        mix: Between 0 and 1, and neither. It is the `beta` of TRL's distillation.
        temperature: Above 0. It divides both logits.
        mask: `[...]`, 1 where a position counts. The others may hold anything and give 0.

    Returns:
        `[...]`, in nats; at most log 2.

    Examples:
        >>> jsd([[0.0, float("-inf")]], [[float("-inf"), 0.0]]).round(4)
        array([0.6931])
    """
    if not 0 < (mix := number("mix", mix)) < 1:
        raise ValueError(
            f"mix must be above 0 and below 1, got {mix!r}: for TRL's beta of 0 use "
            "exact_kl(ref_logits, logits), and for 1 exact_kl(logits, ref_logits)"
        )
    temperature = _temperature(temperature)
    batch = Batch({"logits": logits, "ref_logits": ref_logits}, mask=mask)
    divergence: A = divergences.jsd(batch, mix, temperature)
    return divergence


@opaque
def with_tail(log_probs: Dense[A]) -> A:
    """Complete a top-k list with the log of the probability that is left, at least 1e-7.

    `exact_kl` and `jsd` of two such results are the top-k divergences. It carries gradients.

    Args:
        log_probs: `[..., K]`, normalised over the whole vocabulary. Pad a shorter list with -inf.

    Returns:
        `[..., K + 1]`.

    Examples:
        >>> with_tail([[-0.6931, float("-inf")]]).round(3)
        array([[-0.693,   -inf, -0.693]])
    """
    completed: A = _log_probs.with_tail(reading.rectangular(log_probs, "log_probs"))
    return completed


def _temperature(value: float) -> float:
    return number("temperature", value, 0.0, above=True)
