"""Rules that move the KL coefficient towards a target."""

from __future__ import annotations

import abc
from collections.abc import Mapping
from typing import Any, ClassVar, SupportsFloat

from rlhf_kernels import _core
from rlhf_kernels._call.options import number
from rlhf_kernels._torch.opaque import opaque

# Of state_dict(). A new version needs a migration in load_state_dict() and a test of the old one.
_FORMAT = 1


class _Controller(abc.ABC):
    _kind: ClassVar[str]

    def __init__(
        self, beta: float, target: float, min_beta: float, max_beta: float, **options: float
    ) -> None:
        low = number("min_beta", min_beta, 0.0)
        self._settings = {
            "target": number("target", target, 0.0, above=True),
            "min_beta": low,
            "max_beta": number("max_beta", max_beta, low),
            **options,
        }
        self.beta = beta

    @property
    def beta(self) -> float:
        """The current coefficient. The bounds apply to updates, not to a value that you set."""
        return self._beta

    @beta.setter
    def beta(self, value: float) -> None:
        self._beta = number("beta", value, 0.0)

    def __getattr__(self, name: str) -> float:
        try:
            return float(vars(self)["_settings"][name])
        except KeyError:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}") from None

    def __setattr__(self, name: str, value: Any) -> None:
        """A setting is checked and takes effect. A misspelt one must not pass for that."""
        if name in vars(self).get("_settings", ()):
            self.load_state_dict(self.state_dict() | {name: value})
        elif name == "beta" or name.startswith("_") or type(self) not in _KINDS.values():
            super().__setattr__(name, value)
        else:
            settings = ", ".join(["beta", *self._settings])
            raise AttributeError(f"{type(self).__name__} has no {name!r}: you can set {settings}")

    @opaque
    def update(self, mean_kl: SupportsFloat, n_responses: SupportsFloat | None = None) -> float:
        """Take one step. A bad argument raises and changes nothing.

        Args:
            mean_kl: The batch's KL, in the unit of the target.
            n_responses: The size of the batch; only the proportional controller needs it.

        Returns:
            The new beta, within the bounds.
        """
        count = None if n_responses is None else number("n_responses", n_responses, 0.0)
        beta = self._step(number("mean_kl", mean_kl), count)
        self._beta = min(max(beta, self._settings["min_beta"]), self._settings["max_beta"])
        return self._beta

    @abc.abstractmethod
    def _step(self, mean_kl: float, n_responses: float | None) -> float:
        """Return the next beta, before the bounds."""

    def state_dict(self) -> dict[str, Any]:
        """Return beta and every setting, as plain JSON values."""
        return {"format": _FORMAT, "kind": self._kind, "beta": self._beta, **self._settings}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take beta and every setting from `state`. A bad one raises and changes nothing.

        Args:
            state: What `state_dict` returned, from a controller of the same kind.

        Examples:
            >>> controller = ThresholdController(0.1, target=1.0)
            >>> controller.load_state_dict(ThresholdController(0.5, target=2.0).state_dict())
            >>> controller.beta
            0.5
        """
        if not isinstance(state, Mapping):
            raise TypeError(f"state must be a mapping, got {type(state).__name__}")
        own = self.state_dict()
        for key in ("format", "kind"):
            if state.get(key) != own[key]:
                raise ValueError(f"state must have {key} {own[key]!r}, got {state.get(key)!r}")
        if state.keys() != own.keys():
            raise ValueError(f"state must have the keys {list(own)}, got {list(state)}")
        loaded = _KINDS[self._kind](state["beta"], **{key: state[key] for key in self._settings})
        self._beta, self._settings = loaded._beta, loaded._settings

    def __repr__(self) -> str:
        settings = ", ".join(f"{key}={value!r}" for key, value in self._settings.items())
        return f"{type(self).__name__}(beta={self._beta!r}, {settings})"


class ThresholdController(_Controller):
    """Multiplies beta by `factor` above 1.5 * target, and divides it below target / 1.5.

    The rule is PPO's: https://arxiv.org/abs/1707.06347

    Args:
        beta: The KL coefficient to start from, at least 0.
        target: The KL to aim for, above 0.
        factor: The size of a step, at least 1.
        min_beta: No update takes beta below this.
        max_beta: No update takes beta above this.

    Examples:
        >>> ThresholdController(0.5, target=1.0, factor=2.0).update(3.0)
        1.0
    """

    _kind = "threshold"

    def __init__(
        self,
        beta: float,
        target: float,
        *,
        factor: float = 1.5,
        min_beta: float = 1e-8,
        max_beta: float = 1e8,
    ) -> None:
        super().__init__(beta, target, min_beta, max_beta, factor=number("factor", factor, 1.0))

    def _step(self, mean_kl: float, n_responses: float | None) -> float:
        target, factor = self._settings["target"], self._settings["factor"]
        return _core.threshold_beta(self._beta, mean_kl, target, factor)


class ProportionalController(_Controller):
    """beta * (1 + clip(kl / target - 1, -0.2, 0.2) * n_responses / horizon).

    The rule is from Ziegler et al.: https://arxiv.org/abs/1909.08593. One update at most halves or
    doubles beta, since with a batch of five horizons the rule alone would take it to 0.

    Args:
        beta: The KL coefficient to start from, at least 0.
        target: The KL to aim for, above 0.
        horizon: Above 0, in responses. The larger it is, the slower beta moves.
        min_beta: No update takes beta below this.
        max_beta: No update takes beta above this.

    Examples:
        >>> ProportionalController(1.0, target=1.0, horizon=100).update(5.0, n_responses=50)
        1.1
    """

    _kind = "proportional"

    def __init__(
        self,
        beta: float,
        target: float,
        *,
        horizon: float = 10000,
        min_beta: float = 1e-8,
        max_beta: float = 1e8,
    ) -> None:
        horizon = number("horizon", horizon, 0.0, above=True)
        super().__init__(beta, target, min_beta, max_beta, horizon=horizon)

    def _step(self, mean_kl: float, n_responses: float | None) -> float:
        if n_responses is None:
            raise ValueError("ProportionalController.update needs n_responses, got None")
        error = min(max(mean_kl / self._settings["target"] - 1, -0.2), 0.2)
        factor = 1 + error * n_responses / self._settings["horizon"]
        return self._beta * min(max(factor, 0.5), 2.0)


class LagrangianController(_Controller):
    """beta + learning_rate * (kl - target): dual ascent on the constraint KL <= target.

    Args:
        beta: The KL coefficient to start from, at least 0.
        target: The KL to aim for, above 0.
        learning_rate: The change in beta for each unit of KL off the target, above 0.
        min_beta: No update takes beta below this.
        max_beta: No update takes beta above this.

    Examples:
        >>> LagrangianController(0.5, target=1.0, learning_rate=0.25).update(3.0)
        1.0
    """

    _kind = "lagrangian"

    def __init__(
        self,
        beta: float,
        target: float,
        *,
        learning_rate: float,
        min_beta: float = 1e-8,
        max_beta: float = 1e8,
    ) -> None:
        learning_rate = number("learning_rate", learning_rate, 0.0, above=True)
        super().__init__(beta, target, min_beta, max_beta, learning_rate=learning_rate)

    def _step(self, mean_kl: float, n_responses: float | None) -> float:
        return self._beta + self._settings["learning_rate"] * (mean_kl - self._settings["target"])


_KINDS: dict[str, Any] = {kind._kind: kind for kind in _Controller.__subclasses__()}
