"""Hides a call from `torch.compile`, at the price of one graph break.

Left alone, the compiler would trace into the package and break at every step that it cannot follow.
This does what `torch.compiler.disable` does. That cannot be the decorator: it imports the compiler,
which takes seconds, and its wrapper would double the time of a small call.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

from rlhf_kernels._torch import private
from rlhf_kernels._torch.private import COMPILER

Function = TypeVar("Function", bound=Callable[..., Any])

_set_frame_hook: Any = None


def opaque(function: Function) -> Function:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if COMPILER not in sys.modules:
            return function(*args, **kwargs)
        _meet_compiler()
        return _call_unhooked(function, args, kwargs)

    return cast(Function, call)


def _meet_compiler() -> None:
    global _set_frame_hook
    if _set_frame_hook is None:
        # All wrappers share one code object, which would be compiled again for each of them.
        _set_frame_hook = private.frame_hook_setter(opaque(print), _call_unhooked)


def _call_unhooked(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    hook = _set_frame_hook(None)
    try:
        return function(*args, **kwargs)
    finally:
        _set_frame_hook(hook)


private.mark_for_compiler(runs=_meet_compiler, breaks_at=_call_unhooked)
