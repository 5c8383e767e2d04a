"""Tells what an argument is, and reads it as one array or one tensor, or as a list of rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels import _core
from rlhf_kernels._torch import memory, tensors
from rlhf_kernels._torch.place import together

_FLOATS = ("float64", "float32", "float16", "bfloat16")
_NOT_ROWS = (str, bytes, memoryview, Mapping, _core.Packed)


def as_array(value: Any, name: str) -> Any:
    """A checked tensor if `value` is one or holds one, with its graph; else a NumPy array."""
    if tensors.is_tensor(value):
        memory.check(value, name)
        return value
    if not tensors.tensors_in(value):
        return as_numpy(value, name)
    items = [as_real_array(item, name) for item in value]
    items = [x if tensors.is_tensor(x) else native_copy(x) for x in items]
    return tensors.stack(together({f"{name}[{at}]": x for at, x in enumerate(items)}), name)


def not_rectangular(name: str) -> TypeError:
    """A Ragged never is, so that no program works only while its rows are equally long."""
    return TypeError(
        f"{name} must be rectangular, got a Ragged: use {name}.values, the results of "
        f"{name}.to_padded(), or {name}.with_values(f({name}.values))"
    )


def as_real_array(value: Any, name: str) -> Any:
    """`as_array`, for what must be numbers."""
    array = as_array(value, name)
    if isinstance(array, np.ndarray) and not np.can_cast(array.dtype, np.float64, "same_kind"):
        came = array.dtype if array is value or array.ndim else type(value).__name__
        raise TypeError(f"{name} must hold real numbers, got {came}")
    return array


def as_numpy(value: Any, name: str) -> NDArray[Any]:
    if isinstance(value, _core.Packed):
        raise not_rectangular(name)
    if isinstance(value, np.ndarray) and hasattr(value, "filled"):
        raise TypeError(f"{name} is a masked array: pass its data, and mask= with 1 where valid")
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    except RuntimeError:  # from a tensor among its items
        tensors.refuse_gradient(list(value) if isinstance(value, Iterable) else [], name)
        raise


def native_copy(array: NDArray[Any]) -> NDArray[Any]:
    """A contiguous copy of real numbers, in a type and a byte order that the extension reads."""
    if array.dtype.kind in "biu" or array.dtype.name in _FLOATS:
        return np.array(array, dtype=array.dtype.newbyteorder("="), order="C")
    return np.array(array, dtype=np.float32 if array.itemsize < 4 else np.float64, order="C")


def is_rows(value: Any) -> bool:
    """Whether it is a sequence of rows, of any lengths, and not an array."""
    if hasattr(value, "__array__") or not hasattr(value, "__len__"):
        return False
    if isinstance(value, _NOT_ROWS) or not hasattr(value, "__getitem__"):
        return False
    first = next(iter(value), None)
    return isinstance(first, (list, tuple)) or getattr(first, "ndim", 0) > 0


def listed(value: Any) -> Any:
    """A sequence of rows as a list; anything else as it is."""
    return list(value) if not isinstance(value, (list, tuple)) and is_rows(value) else value


def values_of(data: Any) -> Any:
    """The array inside a Ragged; anything else as it is."""
    return data._values if isinstance(data, _core.Packed) else data


def with_values(data: Any, values: Any) -> Any:
    """The inverse of `values_of`: `values` in the layout of `data`."""
    rows: Any = data
    return rows._with_values(values) if isinstance(data, _core.Packed) else values
