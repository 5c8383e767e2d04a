"""Every name of torch's that we use, and that torch does not promise to keep.

Each has a test that fails when torch drops it: tests/_torch/test_private.py.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any

COMPILER = "torch._dynamo"  # until it is imported, nothing is compiled


def is_pending_collective(tensor: Any) -> bool:
    collectives = sys.modules.get("torch.distributed._functional_collectives")
    return type(tensor) is getattr(collectives, "AsyncCollectiveTensor", None)


def without_functional_wrapper(tensor: Any) -> Any:
    """The lazy device wraps its copies to the CPU in one."""
    torch = sys.modules["torch"]
    return torch._from_functional_tensor(tensor) if torch._is_functional_tensor(tensor) else tensor


def is_in_make_fx() -> bool:
    fx: Any = sys.modules.get("torch.fx.experimental.proxy_tensor")
    return hasattr(fx, "get_proxy_mode") and fx.get_proxy_mode() is not None


def may_have_tangents(forward_ad: Any) -> bool:
    """Much quicker than asking each tensor. A torch that cannot be asked is taken to say yes."""
    return getattr(forward_ad, "_current_level", 0) >= 0


def graph_is_retained() -> bool:
    """Of the backward pass that is running. A torch that cannot be asked is taken to say yes."""
    ask = getattr(sys.modules["torch"]._C._autograd, "_get_current_graph_task_keep_graph", None)
    return ask is None or bool(ask())


def without_storage(cls: type, shape: tuple[int, ...], model: Any) -> Any:
    """An instance of a subclass of Tensor, with the type and the device of `model`."""
    make = sys.modules["torch"].Tensor._make_wrapper_subclass
    return make(cls, shape, dtype=model.dtype, device=model.device)


def stated_longest_row(jagged: Any) -> int | None:
    """The length that torch pads a jagged tensor to. It was told that, so it need not be true."""
    return getattr(jagged, "_maybe_max_seqlen", None)


def frame_hook_setter(*never_compiled: Callable[..., Any]) -> Callable[[Any], Any]:
    """What sets the compiler's hook on this thread's new frames, and returns the one before."""
    try:
        for function in never_compiled:
            importlib.import_module(f"{COMPILER}.eval_frame").skip_code(function.__code__)
        return sys.modules["torch"]._C._dynamo.eval_frame.set_eval_frame  # type: ignore[no-any-return]
    except (ImportError, AttributeError):  # a torch that has moved them only gets more graph breaks
        return id


def mark_for_compiler(*, runs: Callable[..., Any], breaks_at: Callable[..., Any]) -> None:
    """While it traces a caller, the compiler runs the one, and breaks its graph at the other."""
    vars(runs)["_dynamo_marked_constant"] = True
    vars(breaks_at)["_torchdynamo_disable"] = True
