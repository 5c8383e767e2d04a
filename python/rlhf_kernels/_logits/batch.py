"""One call over logits: its inputs as tiles, its results, and the loop of its backward pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._export.containers import as_real_array
from rlhf_kernels._logits import reading
from rlhf_kernels._logits.grid import Grid, Tile, runner_for
from rlhf_kernels._logits.head import Head
from rlhf_kernels._logits.sources import Projected, Projection, array_source
from rlhf_kernels._torch import memory, products, tensors
from rlhf_kernels._torch.place import Place

# A tile of each argument of logits, by name.
Logits: TypeAlias = dict[str, Any]
# (a tile, its logits, which of them want a gradient) -> those gradients
TileGradient: TypeAlias = Callable[[Tile, Logits, Sequence[bool]], Sequence[Any]]


class _Layout(NamedTuple):
    """An argument of logits, without its arrays. Autograd holds those."""

    parts: list[str]
    projection: Projection | None

    def source(self, arrays: dict[str, Any], grid: Grid) -> Any:
        parts = [grid.runner.put(memory.readable(arrays[name], name)) for name in self.parts]
        if self.projection is None:
            return array_source(parts[0], grid)
        return Projected(self.projection, grid, *parts)


class Batch:
    """A call's arguments, checked against each other.

    Args:
        logits: Those that are arrays of logits or heads, by name.
        per_position: The others, such as `mask`.
    """

    def __init__(self, logits: dict[str, Any], **per_position: Any) -> None:
        parts = {name: reading.parts_of(value, name) for name, value in logits.items()}
        self.arrays = {name: x for each in parts.values() for name, x in each.items()}
        self.given = {
            name: as_real_array(value, name)
            for name, value in per_position.items()
            if value is not None or name == "tokens"
        }
        (first, shape), *others = [(name, reading.shape_of(x, name)) for name, x in parts.items()]
        for name, other in others:
            if other != shape:
                raise ValueError(
                    f"{name} has shape {list(other)}, but {first} has shape {list(shape)}"
                )
        runner = runner_for(reading.common_device(self.arrays))
        self._place = Place.of(self.arrays | self.given)
        self._dtype = np.float64 if any(map(products.is_float64, parts[first].values())) else "f4"
        self._layouts = {
            name: _Layout(list(parts[name]), _projection(value, parts[name], runner))
            for name, value in logits.items()
        }
        mask = reading.read_mask(self.given["mask"], shape) if "mask" in self.given else None
        has_head = any(layout.projection for layout in self._layouts.values())
        self.grid = Grid(shape, mask, runner, not has_head)

    def sweep(self, grid: Grid | None = None) -> Iterator[tuple[Tile, Logits]]:
        """One pass over all the tiles; or over those of another grid, with fewer positions."""
        grid = grid or self.grid
        sources = {name: x.source(self.arrays, grid) for name, x in self._layouts.items()}
        for tile in grid.tiles:
            yield tile, {name: source.read(tile) for name, source in sources.items()}

    def result(self, rows: NDArray[Any]) -> Any:
        """Numbers for the valid positions, in the shape, the type and the place of a result."""
        dtype = rows.dtype if rows.dtype == bool else self._dtype
        array = self.grid.scatter(rows, dtype)
        return self._place.put(tensors.from_numpy(array)) if self._place.has_tensor else array

    def differentiable(
        self, rows: Sequence[NDArray[Any]], backward: Callable[..., TileGradient]
    ) -> Sequence[Any]:
        """The same, in the graph. `backward` takes each result's gradient, as such `rows`."""
        results = list(map(self.result, rows))
        tracked = list(map(tensors.is_tracked, self.arrays.values()))
        if not any(tracked):
            return results
        from rlhf_kernels._torch.autograd import attach  # it imports torch

        grid, layouts = self.grid, self._layouts
        watched = {name: x for name, x in self.arrays.items() if tensors.is_watched(x)}
        others = {name: x for name, x in self.arrays.items() if name not in watched}
        before, names = _fingerprints(others, grid), list(watched)

        @np.errstate(all="ignore")  # an overflowed upstream gradient must reach the loss scaler
        def rule(upstream: Sequence[Any], wanted: Sequence[bool], saved: Sequence[Any]) -> Any:
            for name, found in _fingerprints(others, grid).items():
                if found != before[name]:
                    raise _changed(name)
            arrays = others | dict(zip(names, saved, strict=True))
            gradient = backward(*(grid.gather(memory.to_numpy(x)).astype(float) for x in upstream))
            wants = {name for name, want in zip(names, wanted, strict=True) if want}
            grads = _gradients(grid, layouts, arrays, wants, gradient)
            return [grads[name] if name in wants else None for name in names]

        return attach(results, list(watched.values()), list(watched.values()), rule)


def _projection(value: Any, parts: dict[str, Any], runner: Any) -> Projection | None:
    if not isinstance(value, Head):
        return None
    arithmetic = products.arithmetic_for([runner.put(part) for part in parts.values()])
    return Projection(value.scale, value.softcap or 0.0, arithmetic)


def _gradients(
    grid: Grid,
    layouts: dict[str, _Layout],
    arrays: dict[str, Any],
    wanted: set[str],
    gradient: TileGradient,
) -> dict[str, Any]:
    """By name, those of all arrays behind an argument of which any is `wanted`."""
    sources = {name: layout.source(arrays, grid) for name, layout in layouts.items()}
    takers = [name for name, layout in layouts.items() if wanted.intersection(layout.parts)]
    for name in takers:
        sources[name].start_gradients([part in wanted for part in layouts[name].parts])

    def take_back(tile: Tile) -> None:
        logits = {name: source.read(tile) for name, source in sources.items()}
        grads = gradient(tile, logits, [name in takers for name in sources])
        for name, grad in zip(sources, grads, strict=True):
            if name in takers:
                sources[name].add_gradient(tile, logits[name], grad)

    for tile in grid.tiles:
        take_back(tile)  # a function, so that a tile is freed before the next is made
    return {
        part: grad
        for name in takers
        for part, grad in zip(layouts[name].parts, sources[name].gradients(), strict=True)
    }


def _fingerprints(arrays: dict[str, Any], grid: Grid) -> dict[str, bytes]:
    """Of all that a pass reads of each array."""
    found = {}
    for name, array in arrays.items():
        mask = None if name.endswith((".weight", ".bias")) else grid.mask
        own = Grid(tuple(array.shape), mask, grid.runner, grid.are_arrays)
        source = _Layout([name], None).source(arrays, own)
        state = own.runner.put(np.zeros(own.count, np.int64))
        for tile in own.tiles:
            own.call("fingerprint", tile, {"values": source.read(tile)}, state)
        found[name] = memory.to_numpy(state).tobytes()
    return found


def _changed(name: str) -> RuntimeError:
    return RuntimeError(
        f"{name} is a NumPy array or was made under inference_mode, and was modified between the "
        "forward and backward passes: call backward() before you reuse it, or pass a copy"
    )
