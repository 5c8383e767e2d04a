"""A kernel's call from start to end: export the data, run, wrap the results, join the graph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rlhf_kernels._call.derivative import Differentiable, Kernel
from rlhf_kernels._export.containers import listed, values_of, with_values
from rlhf_kernels._export.plain import Exporter
from rlhf_kernels._ragged.ragged import Ragged
from rlhf_kernels._torch import jagged, memory, tensors
from rlhf_kernels._torch.place import Place


def run(
    kernel: Kernel,
    data: dict[str, Any],
    derivative: Differentiable | None = None,
    place: Place | None = None,
    /,
    **options: Any,
) -> Sequence[Any]:
    """Return the results of a kernel of `_core`: tensors if any of `data` is one, else NumPy's.

    Args:
        data: Its inputs and its `mask`, by name, as the user gave them.
        derivative: Its backward pass, if it has one.
        place: Has met the tensors, other than those of `data`, that the results also follow.
        options: Its options, already checked.
    """
    if place and place.has_tensor:
        return _run_exported(place, kernel, data, derivative, options)
    # Most data needs no export, and checking that here would double the time of a small call.
    if (results := kernel(data, options)) is not NotImplemented:
        for result in results:
            if type(result) is tuple:
                return list(map(_as_numpy, results))
        return results
    if viewed := memory.view_data(data):
        memory.refuse_tracing()
        if (results := kernel(viewed, options)) is not NotImplemented:
            return _as_tensors(results, data, derivative, options)
    return _run_exported(place or Place(), kernel, data, derivative, options)


def _run_exported(
    place: Place,
    kernel: Kernel,
    data: dict[str, Any],
    derivative: Differentiable | None,
    options: dict[str, Any],
) -> Sequence[Any]:
    data, offsets = without_jagged(data)
    data = {name: listed(value) for name, value in data.items()}
    if derivative:
        # These copies to the CPU are part of the graph, and so take the gradients back.
        for name in derivative.inputs + derivative.copies:
            if (taken := place.take(values := values_of(data[name]), name)) is not values:
                data[name] = with_values(data[name], taken)
    exporter = Exporter(derivative.inputs if derivative else (), place)
    results = kernel({name: exporter.data(value, name) for name, value in data.items()}, options)
    if results is NotImplemented:
        raise ValueError(f"one of {', '.join(data)} changed while it was being read")
    if not place.has_tensor:
        return list(map(_as_numpy, results))

    results = _as_tensors(results, data, derivative, options)
    if place.device is not None:
        results = [with_values(result, place.put(values_of(result))) for result in results]
    return as_jagged(results, offsets)


def _as_tensors(
    results: Sequence[Any],
    data: dict[str, Any],
    derivative: Differentiable | None,
    options: dict[str, Any],
) -> list[Any]:
    """On the CPU, and in the graph if an input is."""
    wrapped = list(map(_as_tensor, results))
    if derivative and tensors.any_tracked(map(values_of, map(data.get, derivative.inputs))):
        return derivative.in_graph(data, wrapped, options)
    return wrapped


def _as_numpy(result: Any) -> Any:
    """The extension returns packed rows as the pair (values, bounds)."""
    return Ragged._wrap(*result) if type(result) is tuple else result


def _as_tensor(result: Any) -> Any:
    """One of the extension's results, with a tensor in place of its array, if it has one."""
    if type(result) is tuple:
        return Ragged._wrap(tensors.from_result(result[0]), result[1])
    return tensors.from_result(result) if tensors.is_array(result) else result


def without_jagged(data: dict[str, Any]) -> tuple[dict[str, Any], Any]:
    """Return `data` with a Ragged for each jagged tensor, and the first one's offsets, or None."""
    parts = {
        name: jagged.jagged_parts(value, name)
        for name, value in data.items()
        if jagged.is_jagged(value)
    }
    if not parts:
        return data, None
    _, offsets = next(iter(parts.values()))
    return data | {name: Ragged(*both) for name, both in parts.items()}, offsets


def as_jagged(results: Sequence[Any], offsets: Any) -> Sequence[Any]:
    """The inverse. Results keep the very tensor of offsets, so that torch can combine them."""
    if offsets is None:
        return results
    return [
        jagged.to_jagged(result.values, offsets, result.lengths)
        if isinstance(result, Ragged)
        else result
        for result in results
    ]
