"""The public `Head`. It is defined here to avoid an import cycle."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Generic

from rlhf_kernels._call.options import number
from rlhf_kernels._typing import A_co, Dense


@dataclass(frozen=True, eq=False)
class Head(Generic[A_co]):
    """Logits that are never all held: z = scale * (hidden @ weight.T + bias).

    Any `logits` or `ref_logits` may be one. The logits are made a tile at a time, at valid
    positions only, and again in the backward pass. Gradients reach `hidden`, `weight` and `bias`.

    Args:
        hidden: `[..., H]`, the last hidden states. A slice such as `hidden[:, :-1]` is fine.
        weight: `[V, H]`, as a `torch.nn.Linear` holds it.
        bias: `[V]`. An entry of -inf bans its token, unless a `softcap` lifts it to -softcap.
        scale: The factor of the logits, as in Cohere's and Granite's models.
        softcap: Above 0. The logits are then softcap * tanh(z / softcap), as in Gemma 2. A
            temperature comes after that.

    Examples:
        >>> import rlhf_kernels as rk
        >>> head = Head([[1.0, 2.0]], [[2.0, 0.0], [0.0, 1.0]])
        >>> rk.log_probs_and_entropy(head, [0]).log_probs.round(4)
        array([-0.6931])
    """

    hidden: Dense[A_co]
    weight: Dense[A_co]
    bias: Dense[A_co] | None = None
    _: KW_ONLY
    scale: float = 1.0
    softcap: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", number("scale", self.scale))
        if self.softcap is not None:
            object.__setattr__(self, "softcap", number("softcap", self.softcap, 0.0, above=True))


Head.__module__ = "rlhf_kernels.logits"  # the name that pickles hold
