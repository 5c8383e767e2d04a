"""The choices of `policy_loss(objective=...)`. Below, rho = exp(log_prob - old_log_prob), A is the
advantage, and sg stops the gradient.
"""

from __future__ import annotations

from dataclasses import dataclass

from rlhf_kernels._checks import number


def _check(objective: object, name: str, low: float, *, above: bool = False) -> None:
    value = number(name, getattr(objective, name), low, above=above)
    object.__setattr__(objective, name, value)


@dataclass(frozen=True)
class _Clip:
    low: float = 0.2
    high: float = 0.2

    def __post_init__(self) -> None:
        _check(self, "low", 0.0)
        _check(self, "high", 0.0)


@dataclass(frozen=True)
class PPOClip(_Clip):
    """-min(rho * A, clip(rho, 1 - low, 1 + high) * A) (Schulman et al., 2017).

    With `dual`, above 1, the loss is at most -dual * A where A < 0 (Ye et al., 2020).
    """

    dual: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dual is not None:
            _check(self, "dual", 1.0, above=True)


@dataclass(frozen=True)
class GSPO(_Clip):
    """PPO's clip on exp(the response's mean log-ratio) (Zheng et al., 2025).

    The gradient goes through each token's own log-probability.
    """

    low: float = 3e-4
    high: float = 4e-4


@dataclass(frozen=True)
class CISPO(_Clip):
    """-sg(clip(rho, 1 - low, 1 + high)) * A * log_prob (MiniMax, 2025)."""


@dataclass(frozen=True)
class SAPO:
    """-A * (4 / tau) * sigmoid(tau * (rho - 1)), with tau by the sign of A (Gao et al., 2025)."""

    tau_pos: float = 1.0
    tau_neg: float = 1.05

    def __post_init__(self) -> None:
        _check(self, "tau_pos", 0.0, above=True)
        _check(self, "tau_neg", 0.0, above=True)
