"""The choices of `policy_loss(objective=...)`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from rlhf_kernels._call.options import number
from rlhf_kernels._typing import Reduction


class _Objective:
    """The extension reads its fields into the C++ struct whose kName is `_struct_name`."""

    _struct_name: ClassVar[str]
    _default_reduction: ClassVar[Reduction] = "token_mean"

    def __post_init__(self) -> None:
        """Raise for a field that is out of range."""


def _check(objective: _Objective, name: str, low: float, *, above: bool = False) -> None:
    object.__setattr__(objective, name, number(name, getattr(objective, name), low, above=above))


@dataclass(frozen=True)
class _Clip(_Objective):
    low: float = 0.2
    high: float = 0.2

    def __post_init__(self) -> None:
        _check(self, "low", 0.0)
        _check(self, "high", 0.0)


@dataclass(frozen=True)
class _RatioClip(_Clip):
    """Clips the ratio to [1 - low, 1 + high]."""

    def __post_init__(self) -> None:
        super().__post_init__()
        name, low, high = self._struct_name, self.low, self.high
        if 0.5 <= low < 1 < high <= 2:
            raise ValueError(
                f"{name}'s low and high are distances from 1, not bounds: to clip the ratio to "
                f"[{low:g}, {high:g}], call {name}(low={1 - low:g}, high={high - 1:g})"
            )


@dataclass(frozen=True)
class PPOClip(_RatioClip):
    """-min(rho * A, clip(rho, 1 - low, 1 + high) * A) (PPO, https://arxiv.org/abs/1707.06347).

    rho is the ratio to the old policy, and A the advantage.

    Args:
        low: How far the ratio may fall below 1.
        high: How far it may rise above 1.
        dual: Above 1. Where A < 0, the loss is then at most -dual * A (Ye et al.,
            https://arxiv.org/abs/1912.09729).

    Examples:
        >>> from rlhf_kernels import policy_loss
        >>> result = policy_loss([[-1.0]], [[-2.0]], [1.0], objective=PPOClip(high=0.28))
        >>> round(float(result.loss), 4)
        -1.28
    """

    _struct_name = "PPOClip"
    dual: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dual is not None:
            _check(self, "dual", 1.0, above=True)


@dataclass(frozen=True)
class GSPO(_RatioClip):
    """PPO's clip on exp(the response's mean log-ratio) (https://arxiv.org/abs/2507.18071).

    The gradient goes through each token's own log-probability.

    Args:
        low: How far that ratio may fall below 1.
        high: How far it may rise above 1.

    Examples:
        >>> from rlhf_kernels import policy_loss
        >>> result = policy_loss([[-1.0]], [[-2.0]], [1.0], objective=GSPO())
        >>> round(float(result.loss), 4)
        -1.0004
    """

    _struct_name = "GSPO"
    _default_reduction = "sequence_mean"
    low: float = 3e-4
    high: float = 4e-4


@dataclass(frozen=True)
class CISPO(_RatioClip):
    """-sg(clip(rho, 1 - low, 1 + high)) * A * log_prob (https://arxiv.org/abs/2506.13585).

    rho is the ratio to the old policy, A is the advantage, and sg stops the gradient.

    Args:
        low: How far the ratio may fall below 1.
        high: How far it may rise above 1.

    Examples:
        >>> from rlhf_kernels import policy_loss
        >>> result = policy_loss([[-1.0]], [[-2.0]], [1.0], objective=CISPO())
        >>> round(float(result.loss), 4)
        1.2
    """

    _struct_name = "CISPO"


@dataclass(frozen=True)
class SAPO(_Objective):
    """-A * (4 / tau) * sigmoid(tau * (rho - 1)) (https://arxiv.org/abs/2511.20347).

    rho is the ratio to the old policy, and A the advantage.

    Args:
        tau_pos: tau where A > 0. The larger it is, the sooner the gradient fades away from rho = 1.
        tau_neg: tau elsewhere.

    Examples:
        >>> from rlhf_kernels import policy_loss
        >>> result = policy_loss([[-1.0]], [[-2.0]], [1.0], objective=SAPO())
        >>> round(float(result.loss), 4)
        -3.3916
    """

    _struct_name = "SAPO"
    _default_reduction = "sequence_mean"
    tau_pos: float = 1.0
    tau_neg: float = 1.05

    def __post_init__(self) -> None:
        _check(self, "tau_pos", 0.0, above=True)
        _check(self, "tau_neg", 0.0, above=True)


@dataclass(frozen=True)
class GMPO(_Clip):
    """-A * exp(the mean of the response's clipped log-ratios) (https://arxiv.org/abs/2507.20673).

    A is the advantage. The gradient goes through each token's own log-ratio.

    Args:
        low: Where A < 0, a log-ratio is at least -low.
        high: Where A > 0, a log-ratio is at most high.

    Examples:
        >>> from rlhf_kernels import policy_loss
        >>> result = policy_loss([[-1.0]], [[-2.0]], [1.0], objective=GMPO())
        >>> round(float(result.loss), 4)
        -1.4918
    """

    _struct_name = "GMPO"
    _default_reduction = "sequence_mean"
    low: float = 0.4
    high: float = 0.4


@dataclass(frozen=True)
class DPPO(_Clip):
    """-A * sg(min(rho, cap)) * log_prob, within a trust region (https://arxiv.org/abs/2602.04879).

    rho is the ratio to the old policy, A is the advantage, and sg stops the gradient.

    Args:
        low: Where A <= 0, the loss is 0 if the token's probability has fallen by more than this.
        high: Where A > 0, the loss is 0 if it has risen by more than this.
        cap: The largest ratio.

    Examples:
        >>> from rlhf_kernels import policy_loss
        >>> result = policy_loss([[-1.0]], [[-2.0]], [1.0], objective=DPPO(high=0.3, cap=2))
        >>> round(float(result.loss), 4)
        2.0
    """

    _struct_name = "DPPO"
    cap: float = 20.0

    def __post_init__(self) -> None:
        super().__post_init__()
        _check(self, "cap", 0.0, above=True)
