"""Where a call's results go: to NumPy, or to tensors on the CPU or on one other device."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rlhf_kernels._torch import memory, tensors


class Place:
    """Follows the tensors that it is shown. The CPU gives way to any other device."""

    __slots__ = ("_name", "device", "has_tensor")

    def __init__(self) -> None:
        self.has_tensor = False
        self.device: Any = None  # unless it is the CPU
        self._name = ""  # of the first argument on that device

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Place:
        place = cls()
        for name, value in arguments.items():
            for tensor in tensors.tensors_in(value):
                place.meet(tensor, name)
        return place

    def meet(self, tensor: Any, name: str) -> None:
        self.has_tensor = True
        if tensor.is_cpu:
            return
        memory.check(tensor, name)
        if self.device is None:
            self.device, self._name = tensor.device, name
        elif tensor.device != self.device:
            raise TypeError(
                f"{name} is on {tensor.device}, but {self._name} is on {self.device}: "
                "move one of them, or pass it on the CPU"
            )

    def take(self, value: Any, name: str) -> Any:
        """A tensor on the CPU and in its graph; anything else as it is."""
        if not tensors.is_off_cpu(value):
            return value
        self.meet(value, name)
        return value.cpu()

    def put(self, value: Any) -> Any:
        """An array or a tensor in this place; anything else as it is."""
        if self.has_tensor and tensors.is_array(value):
            value = tensors.from_array(value)
        is_elsewhere = self.device is not None and tensors.is_tensor(value)
        return value.to(self.device) if is_elsewhere else value


def together(arrays: Mapping[str, Any]) -> list[Any]:
    """The arrays, tensors and numbers, in one place, so that one library can combine them."""
    placed = list(map(Place.of(arrays).put, arrays.values()))
    if len({x.dtype for x in placed if tensors.is_tensor(x)}) < 2:
        return placed
    return [_promotable(x, name) for x, name in zip(placed, arrays, strict=True)]


def _promotable(array: Any, name: str) -> Any:
    """torch combines no unsigned type wider than a byte with another, so those become int64."""
    if not tensors.is_tensor(array) or array.dtype.is_signed or array.dtype.itemsize == 1:
        return array
    signed = array.long()
    if (signed < 0).any():
        raise ValueError(f"{name} holds a uint64 of 2**63 or more, too large to mix with a tensor")
    return signed
