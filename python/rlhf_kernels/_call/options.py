"""Checks of scalar options. Arrays are checked by the extension."""

from __future__ import annotations

import math
import numbers
import operator
from typing import Any

# In the order of the extension's enum.
ESTIMATORS = ("k1", "k2", "k3", "abs")


def number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, above: bool = False
) -> float:
    """Return `value` as a finite float from `low` to `high`; with `above`, not `low` itself."""
    if type(value) is not float:
        if getattr(value, "ndim", 0) != 0:
            shape = list(getattr(value, "shape", ()))
            raise TypeError(f"{name} must be a single number, got shape {shape}")
        if isinstance(value, (str, bytes, bool, complex)):
            raise TypeError(f"{name} must be a number, got {type(value).__name__}")
        try:
            value = float(value.item() if hasattr(value, "item") else value)
        except TypeError:
            raise TypeError(f"{name} must be a number, got {type(value).__name__}") from None
        except OverflowError:
            value = math.inf
    if low <= value <= high and value - value == 0 and not (above and value == low):
        return value  # type: ignore[no-any-return]
    bounds = [f"{'>' if above else '>='} {low:g}"] if low > -math.inf else []
    if high < math.inf:
        bounds.append(f"<= {high:g}")
    expected = " ".join(["a finite number", " and ".join(bounds)]).strip()
    raise ValueError(f"{name} must be {expected}, got {value!r}")


def ceiling(name: str, value: Any, *, above: bool = False) -> float:
    """Return a non-negative upper limit, where None and infinity both mean no limit."""
    if value is None or (isinstance(value, numbers.Real) and value == math.inf):
        return math.inf
    return number(name, value, 0.0, above=above)


def integer(name: str, value: Any, low: int, high: float = math.inf) -> int:
    """Return `value` as an int from `low` to `high`."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, got {type(value).__name__}")
    result = operator.index(value)
    if not low <= result <= high:
        expected = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be {expected}, got {result}")
    return result


def choice(name: str, value: Any, options: tuple[str, ...]) -> int:
    """Return the index of `value` among `options`."""
    if isinstance(value, str) and value in options:
        return options.index(value)
    raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, got {value!r}")


def by_sequence(reduction: Any) -> bool:
    """Return whether a loss's reduction counts responses, not tokens."""
    return bool(choice("reduction", reduction, ("token_mean", "sequence_mean")))


def penalty(beta: Any, ref_log_probs: object) -> float:
    """Return the KL coefficient, which needs a reference unless it is 0."""
    checked = number("beta", beta, 0.0)
    if checked > 0 and ref_log_probs is None:
        raise ValueError(f"beta > 0 needs ref_log_probs, got beta={checked!r} and None")
    return checked
