"""Putting our functions in the place of a trainer's, and back. Every adapter does it this way."""

from __future__ import annotations

import functools
import importlib.metadata
import importlib.util
import json
import logging
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import wrapt

import rlhf_kernels as rk
from rlhf_kernels import _platform
from rlhf_kernels._call.options import number
from rlhf_kernels.integrations import _fingerprints

Function = Callable[..., Any]


class HandBack(Exception):
    """The trainer's own function is to run, for the reason that this states."""


def option(name: str, value: object, high: float = math.inf) -> float:
    """A setting from 0 to `high`, as the kernels need it. Trainers take any."""
    try:
        return number(name, value, 0.0, high)
    except (TypeError, ValueError) as error:
        raise HandBack(str(error)) from None


@dataclass(frozen=True)
class Swap:
    """Our function in the place of the trainer's function of the same name.

    Ours hands a call back by raising HandBack, before it changes anything. So does a kernel that
    refuses a value in the data, such as a NaN. Any other error is a fault, and reaches the caller.
    """

    module: str  # whose import brings the swap about
    ours: Function
    owner: str | None = None  # a class in that module, if the function is a method
    # Ours takes the trainer's function as its first argument, and leaves part of the work to it.
    delegates: bool = False
    registry: str | None = None  # a dict in that module which also holds the function
    methods: tuple[str, ...] = ()  # those that it calls, as "Class.name" in that module
    # The name of a function that ours only runs. An error is then its own, and is not retried.
    around: str | None = None
    # Only this module gets ours, and not the one that it imports the function or its class from.
    local: bool = False
    ignores: frozenset[str] = frozenset()  # names in its code that do not count as an edit

    @property
    def name(self) -> str:
        return self.around or self.ours.__name__

    def theirs(self, module: ModuleType) -> Any:
        return _look_up(module, f"{self.owner}.{self.name}" if self.owner else self.name)

    def roots(self, module: ModuleType, function: object) -> dict[str, object]:
        """Where the code that ours stands for begins."""
        return {self.name: function, **{path: _look_up(module, path) for path in self.methods}}


class Adapter:
    """One trainer's swaps. `record` is the file of the fingerprints that we have tested."""

    def __init__(self, trainer: str, swaps: Callable[[], Sequence[Swap]], record: Path) -> None:
        self.trainer, self.swaps, self.record = trainer, functools.cache(swaps), record
        self._log = logging.getLogger(f"rlhf_kernels.integrations.{trainer}")
        self._is_active = False
        self._seen: set[str] = set()  # modules
        self._left_alone: set[str] = set()
        self._undo: list[Callable[[], None]] = []

    def __reduce__(self) -> tuple[Function, tuple[str]]:
        """Ray pickles a replacement by value when its module no longer holds it."""
        return adapter_for, (self.trainer,)

    @functools.cached_property
    def tested(self) -> dict[str, Any]:
        """The trainer's `version`, and the `fingerprints` of each swap."""
        record: dict[str, Any] = json.loads(self.record.read_text(encoding="utf-8"))
        return record

    def require(self, title: str) -> None:
        """Raise unless the trainer is installed, without importing it."""
        if importlib.util.find_spec(self.trainer) is None:
            release = f"{self.trainer}=={self.tested['version']}"
            raise ImportError(f"the {title} adapter needs {title}: pip install {release}")

    def install(self) -> None:
        """Swap in the modules that are loaded, and in each of the others once it is."""
        if self._is_active:
            return
        self._is_active = True
        if self._log.level == logging.NOTSET:
            self._log.setLevel(logging.INFO)  # trainers leave the root logger at WARNING
        self._log.info("rlhf-kernels %s is active in %s", rk.__version__, self._installed())
        for module in dict.fromkeys(swap.module for swap in self.swaps()):
            wrapt.register_post_import_hook(self._swap_in, module)

    def uninstall(self) -> None:
        self._is_active = False
        self._seen.clear()
        self._left_alone.clear()
        while self._undo:
            self._undo.pop()()

    def _installed(self) -> str:
        version = getattr(sys.modules.get(self.trainer), "__version__", None)
        try:
            return f"{self.trainer} {version or importlib.metadata.version(self.trainer)}"
        except importlib.metadata.PackageNotFoundError:  # a checkout, as in Ray's working_dir
            return self.trainer

    def _swap_in(self, module: ModuleType) -> None:
        # A hook cannot be withdrawn, so those of an earlier install() come here too.
        if not self._is_active or module.__name__ in self._seen:
            return
        self._seen.add(module.__name__)
        for swap in (swap for swap in self.swaps() if swap.module == module.__name__):
            original = swap.theirs(module)
            if self._is_tested(swap, module, original):
                replacement = self._replacement(swap, module, original)
                self._undo.append(_put(swap, module, original, replacement))

    def _is_tested(self, swap: Swap, module: ModuleType, original: object) -> bool:
        found = _fingerprints.fingerprints(swap.roots(module, original), swap.ignores)
        tested = self.tested["fingerprints"].get(swap.name, {})
        if found != tested and swap.name not in self._left_alone:
            self._log.warning(
                "%s is left alone: %s not what rlhf-kernels has tested with %s %s",
                swap.name,
                self._culprits(swap, {name for name in tested if found.get(name) != tested[name]}),
                self.trainer,
                self.tested["version"],
            )
            self._left_alone.add(swap.name)
        return bool(found == tested)

    def _culprits(self, swap: Swap, changed: set[str]) -> str:
        if swap.name in changed:
            return "its code is"
        # One that we would swap has a line of its own.
        helpers = sorted(changed - {other.name for other in self.swaps()})
        return f"it uses {', '.join(helpers)}, and that is" if helpers else "it uses code that is"

    def _replacement(self, swap: Swap, module: ModuleType, original: Function) -> Function:
        is_passed = swap.delegates or swap.around
        ours = functools.partial(swap.ours, original) if is_passed else swap.ours
        refusals = () if swap.around else (HandBack, _platform.extension().BadValueError)

        def replacement(*args: Any, **kwargs: Any) -> Any:
            if replacement.__defaults__:  # an edit that was meant for the trainer's function
                original.__defaults__ = replacement.__defaults__
            # Checked at every call, since someone may have replaced a helper in the meantime.
            if not _is_compiling() and self._is_tested(swap, module, original):
                try:
                    return ours(*args, **kwargs)
                except refusals as reason:
                    self._log.debug("%s is left to %s: %s", swap.name, self.trainer, str(reason))
            return original(*args, **kwargs)

        return functools.wraps(original)(replacement)


def adapter_for(trainer: str) -> Adapter:
    found: Adapter = importlib.import_module(f"{__package__}.{trainer}._hooks").ADAPTER
    return found


def is_replacement(function: object) -> bool:
    return getattr(function, "__globals__", None) is globals()


def _is_compiling() -> bool:
    """torch.compile gets the trainer's function, which it can trace."""
    import torch

    return torch.compiler.is_compiling()


def _look_up(module: Any, path: str) -> Any:
    return functools.reduce(lambda at, name: getattr(at, name, None), path.split("."), module)


def _put(swap: Swap, module: ModuleType, old: Function, new: Function) -> Callable[[], None]:
    """Returns the call that undoes it."""
    if swap.local and swap.owner:
        base = getattr(module, swap.owner)
        return _set(module, swap.owner, base, type(base)(base.__name__, (base,), {swap.name: new}))
    if swap.local:
        return _set(module, swap.name, old, new)
    if swap.owner is None:
        _rebind(swap, module, old, new)
        return lambda: _rebind(swap, module, new, old)
    # In the class that defines it, so that a later patch there holds.
    owner = next(each for each in getattr(module, swap.owner).__mro__ if swap.name in vars(each))
    return _set(owner, swap.name, old, new)


def _set(owner: object, name: str, old: object, new: object) -> Callable[[], None]:
    setattr(owner, name, new)

    def undo() -> None:
        if vars(owner).get(name) is new:
            setattr(owner, name, old)

    return undo


def _rebind(swap: Swap, home: ModuleType, old: Function, new: Function) -> None:
    """Replace a function in its registry, and in every module that imported it by name."""
    registry = getattr(home, swap.registry, {}) if swap.registry else {}
    registry.update({key: new for key, function in registry.items() if function is old})
    name = swap.name
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            names = object.__getattribute__(module, "__dict__")  # vars() would load a lazy module
            if names.get(name) is old:
                names[name] = new
