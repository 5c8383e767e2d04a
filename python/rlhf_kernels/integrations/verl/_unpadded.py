"""Lets the stages of verl's v1 trainer run without padding their batch.

Three stages pad the jagged columns that they fetch, and most of their time and memory goes to the
padding. While one of them runs, a column only poses as padded. Our functions read its rows; any
other use pads it then, so verl's own functions still work when a call is handed back to them.
Padding faster would not do: torch's padded temporaries cost more than all the maths.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import torch
from tensordict import TensorDict
from tensordict.utils import is_non_tensor
from torch import Tensor

import rlhf_kernels as rk
from rlhf_kernels._torch import private
from rlhf_kernels.integrations._swapping import HandBack

_trainer: ContextVar[Any] = ContextVar("trainer", default=None)  # whose stage is running

_PROPERTIES = ("shape", "ndim", "dtype", "device", "layout", "is_cpu", "is_nested", "requires_grad")
_NEEDS_NO_VALUES = {Tensor.size, Tensor.dim, *(getattr(Tensor, x).__get__ for x in _PROPERTIES)}


class Unpadded(Tensor):
    """Stands for `rows` padded with zeros to `width`."""

    rows: rk.Ragged | None  # None once it is padded, since that copy may then be changed
    _tensor: Tensor  # the padded one, or before that one of its shape without memory

    def __new__(cls, rows: rk.Ragged, width: int) -> Unpadded:
        shape = len(rows), width
        self: Unpadded = private.without_storage(cls, shape, rows.values)
        self.rows, self._tensor = rows, rows.values.new_zeros(()).expand(shape)
        return self

    def padded(self) -> Tensor:
        if self.rows is not None:
            tensor = self.rows.to_padded()[0]
            if missing := self._tensor.shape[1] - tensor.shape[1]:
                tensor = torch.nn.functional.pad(tensor, (0, missing))
            self.rows, self._tensor = None, tensor
        return self._tensor

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _NEEDS_NO_VALUES:
            return func(args[0]._tensor, *args[1:], **kwargs or {})
        if func is Tensor.__getitem__ and (rows := rows_of(args[0])) is not None:
            index = args[1]
            if type(index) is Tensor and index.dtype == torch.bool and index.shape == (len(rows),):
                return cls(rows if index.all() else rows[index], args[0].shape[1])
        return func(*padded(args), **padded(kwargs or {}))

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return func(*padded(args), **padded(kwargs or {}))


def rows_of(tensor: object) -> rk.Ragged | None:
    return tensor.rows if isinstance(tensor, Unpadded) else None


def padded(value: Any) -> Any:
    """With a real tensor for each Unpadded in it."""
    if isinstance(value, dict):
        return {name: padded(item) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(map(padded, value))
    return value.padded() if isinstance(value, Unpadded) else value


def run_stage(stage: Callable[..., Any], trainer: Any, *args: Any, **kwargs: Any) -> Any:
    """The stages that we have tested change no column after padding it, so nothing is copied."""
    token = _trainer.set(trainer)
    try:
        return stage(trainer, *args, **kwargs)
    finally:
        _trainer.reset(token)


def stage_moves_rows() -> bool:
    """With PF-PPO a stage stores one row's results under another's mask, masked positions too."""
    trainer = _trainer.get()
    return trainer is not None and bool(trainer.config.algorithm.get("use_pf_ppo"))


def to_padded_tensor(
    original: Callable[..., Any], self: Any, padding: float = 0.0, mask_key: Any = None
) -> Any:
    if _trainer.get() is None:  # only the stages are tested with columns that pose as padded
        return original(self, padding, mask_key)
    if type(self) is not TensorDict or self.batch_dims != 1:
        raise HandBack("the TensorDict is not a plain batch")
    if padding != 0 or mask_key is not None:
        raise HandBack("the padding is not 0, or its mask is wanted")
    columns = {name: _as_if_padded(name, column) for name, column in self.items()}
    return TensorDict(columns, batch_size=self.batch_size, device=self.device)


def _as_if_padded(name: str, column: Any) -> Any:
    if is_non_tensor(column):
        return column
    if not isinstance(column, Tensor):
        raise HandBack(f"{name} is a {type(column).__name__}")
    if not column.is_nested:
        return column
    is_tokens = column.layout == torch.jagged and column.ndim == 2
    if is_tokens and column.is_cpu and not column.requires_grad:
        rows = rk.Ragged.from_nested(column)
        width = int(rows.lengths.max(initial=0))
        if private.stated_longest_row(column) == width:
            return Unpadded(rows, width)
    return torch.nested.to_padded_tensor(column, 0.0)
