"""Hides a call from `torch.compile`, at the price of one graph break.

Left alone, the compiler would trace into the package and break at every step that it cannot follow.
This does what `torch.compiler.disable` does. That cannot be the decorator: it imports the compiler,
which takes seconds, and its wrapper would double the time of a small call.
"""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

# Sets the compiler's hook on this thread's new frames, and returns the one before.
_set_frame_hook: Any = None


def opaque(function: Function) -> Function:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if "torch._dynamo" not in sys.modules:
            return function(*args, **kwargs)
        _meet_compiler()
        return _call_unhooked(function, args, kwargs)

    return cast(Function, call)


def _meet_compiler() -> None:
    global _set_frame_hook
    if _set_frame_hook is not None:
        return
    try:
        frames = importlib.import_module("torch._dynamo.eval_frame")
        # All wrappers share one code object, which would be compiled again for each of them.
        for function in (opaque(print), _call_unhooked):
            frames.skip_code(function.__code__)
        _set_frame_hook = sys.modules["torch"]._C._dynamo.eval_frame.set_eval_frame
    except (ImportError, AttributeError):  # a torch that has moved them only gets more graph breaks
        _set_frame_hook = id


def _call_unhooked(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    hook = _set_frame_hook(None)
    try:
        return function(*args, **kwargs)
    finally:
        _set_frame_hook(hook)


# While it traces a caller, the compiler runs the first of these and breaks its graph at the second.
vars(_meet_compiler)["_dynamo_marked_constant"] = True
vars(_call_unhooked)["_torchdynamo_disable"] = True
