"""Log-probabilities, entropy and exact KL from a full vocabulary of logits, with no temporary of
the logits' size. A logit of -inf bans its token.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from rlhf_kernels import _core, _gradients, _inputs
from rlhf_kernels._checks import number
from rlhf_kernels._typing import Array


class LogProbsAndEntropy(NamedTuple):
    log_probs: Array
    entropy: Array


def log_probs_and_entropy(
    logits: ArrayLike, tokens: ArrayLike, *, temperature: float = 1.0, mask: ArrayLike | None = None
) -> LogProbsAndEntropy:
    """Each token's log-probability under softmax(logits / temperature), and that entropy.

    Both carry gradients to `logits`.

    Args:
        logits: `[..., V]`. A slice such as `logits[:, :-1]` is read in place.
        tokens: `[...]` integers. They are never shifted.
        mask: `[...]`, 1 where a position counts. The others may hold anything and give 0.

    Examples:
        >>> result = log_probs_and_entropy([[0.0, float("-inf"), 0.0]], [0])
        >>> result.log_probs.round(4), result.entropy.round(4)
        (array([-0.6931]), array([0.6931]))
    """
    temperature = number("temperature", temperature, 0.0, above=True)
    _refuse_tracked_lists(logits=logits)
    *results, state = _core.log_probs_and_entropy(logits, tokens, mask, temperature)
    if not _gradients.wanted(logits):
        return LogProbsAndEntropy(*results)

    def backward(upstream: Any, _: Any, logits: Any, tokens: Any, mask: Any) -> Any:
        return [
            _core.log_probs_and_entropy_backward(
                logits, tokens, mask, temperature, state, *upstream
            )
        ]

    return LogProbsAndEntropy(*_gradients.attach(results, [logits], [tokens, mask], backward))


def exact_kl(
    logits: ArrayLike,
    ref_logits: ArrayLike,
    *,
    temperature: float = 1.0,
    mask: ArrayLike | None = None,
) -> Array:
    """KL(softmax(logits / T) || softmax(ref_logits / T)) at each position, in nats.

    It is infinite where only the reference bans a token. Both arguments get gradients. The
    backward pass reads them again, and they are never copied: leave them unchanged until then.

    Examples:
        >>> exact_kl([[0.0, float("-inf")]], [[0.0, 0.0]]).round(4)
        array([0.6931])
    """
    temperature = number("temperature", temperature, 0.0, above=True)
    _refuse_tracked_lists(logits=logits, ref_logits=ref_logits)
    kl, state = _core.exact_kl(logits, ref_logits, mask, temperature)
    if not _gradients.wanted(logits, ref_logits):
        return kl

    def backward(upstream: Any, wanted: Any, logits: Any, ref_logits: Any, mask: Any) -> Any:
        return _core.exact_kl_backward(
            logits, ref_logits, mask, temperature, state, *upstream, *wanted
        )

    return _gradients.attach([kl], [logits, ref_logits], [mask], backward)[0]


def _refuse_tracked_lists(**arguments: object) -> None:
    for name, value in arguments.items():
        if isinstance(value, (list, tuple)):
            _inputs.refuse_gradient(value, name)
