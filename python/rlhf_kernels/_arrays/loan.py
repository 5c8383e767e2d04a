"""Lets a backward pass reuse a result's memory once the caller has dropped that result."""

from __future__ import annotations

import weakref
from collections.abc import Callable

import torch


def lend(tensor: torch.Tensor) -> tuple[torch.Tensor, Callable[[torch.Tensor], bool]]:
    """For a tensor that is both saved for backward and returned.

    Returns:
        The alias to return; autograd still notices if it is changed in place. And a test for the
        backward pass: given the saved tensor, whether nothing will read its memory again.
    """
    memory, alias = tensor.numpy(), tensor.detach()
    # Every view of the alias shares this new storage, which alone keeps `memory` alive.
    alias.data = torch.from_numpy(memory)
    borrowed, original = weakref.ref(memory), weakref.ref(tensor)

    def is_free(saved: torch.Tensor) -> bool:
        # A hook on saved tensors, such as checkpointing's, hands back another one.
        return borrowed() is None and saved is original() and not _graph_is_retained()

    return alias, is_free


def _graph_is_retained() -> bool:
    # torch has no public way to ask, so a version without this one is taken to say yes.
    ask = getattr(torch._C._autograd, "_get_current_graph_task_keep_graph", None)
    return ask is None or bool(ask())
