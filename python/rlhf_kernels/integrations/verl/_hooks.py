"""Swapping verl's functions for ours, and back."""

from __future__ import annotations

import functools
import importlib
import inspect
import logging
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import rlhf_kernels as rk

Function = Callable[..., Any]

_TESTED_VERSION = "0.9.1"
_ALGORITHMS = "verl.trainer.ppo.core_algos"
_TRAINER = "verl.trainer.ppo.ray_trainer"

_log = logging.getLogger("rlhf_kernels.integrations.verl")


class _Swap(NamedTuple):
    name: str
    original: Function
    replacement: Function


_active: list[_Swap] = []


def install() -> None:
    """Put our kernels behind verl's KL penalty and advantage estimators, in this process.

    It may be called before or after verl is imported. A second call does nothing.

    Raises:
        ImportError: verl, or something that its trainer needs, is missing.
        RuntimeError: One of verl's functions is missing or has another signature. Nothing has
            been replaced.
    """
    algorithms, trainer = _import(_ALGORITHMS), _import(_TRAINER)
    if _active:  # checked only now, since importing verl may itself have called install()
        return
    from rlhf_kernels.integrations.verl import _estimators, _penalty

    swaps = [_prepare(algorithms, ours) for ours in _estimators.ESTIMATORS.values()]
    swaps.append(_prepare(trainer, _penalty.apply_kl_penalty))
    for swap in swaps:
        _rebind(swap.name, swap.original, swap.replacement)
    _active.extend(swaps)
    if _log.level == logging.NOTSET:
        _log.setLevel(logging.INFO)  # verl leaves the root logger at WARNING
    _log.info(
        "rlhf-kernels %s is active in verl %s: KL penalty, %s",
        rk.__version__,
        sys.modules["verl"].__version__,
        ", ".join(_estimators.ESTIMATORS),
    )


def uninstall() -> None:
    """Give verl its own functions back. It does nothing if the adapter is not installed."""
    while _active:
        swap = _active.pop()
        _rebind(swap.name, swap.replacement, swap.original)


def _import(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"the verl adapter needs verl and its dependencies, but {error.name} is missing: "
            f"pip install verl=={_TESTED_VERSION}"
        ) from error


def _prepare(module: ModuleType, ours: Function) -> _Swap:
    """Pair `ours` with verl's function of the same name, which must take the same arguments."""
    name = ours.__name__
    original: Any = getattr(module, name, None)
    expected, found = _parameters(ours), _parameters(original) if callable(original) else "nothing"
    if found != expected:
        raise RuntimeError(
            f"rlhf-kernels does not support verl {sys.modules['verl'].__version__}: expected "
            f"{module.__name__}.{name}{expected}, found {found}. Use verl {_TESTED_VERSION}, or "
            "run without the adapter"
        )

    @functools.wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        # Ours refuse what they cannot reproduce before they change anything.
        try:
            return ours(*args, **kwargs)
        except (TypeError, ValueError) as reason:
            _log.debug("%s is left to verl: %s", name, str(reason))
        return original(*args, **kwargs)

    return _Swap(name, original, replacement)


def _parameters(function: Function) -> str:
    """The names, kinds and defaults of a function's parameters."""
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def _rebind(name: str, old: Function, new: Function) -> None:
    """Replace a function in verl's registry, and in every module that imported it by name."""
    registry = sys.modules[_ALGORITHMS].ADV_ESTIMATOR_REGISTRY
    registry.update({key: new for key, function in registry.items() if function is old})
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            names = object.__getattribute__(module, "__dict__")  # vars() would load a lazy module
            if names.get(name) is old:
                names[name] = new
