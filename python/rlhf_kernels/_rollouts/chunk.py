"""A run of consecutive responses, and the checks that hold for every file format."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlhf_kernels._rollouts.names import COLUMNS
from rlhf_kernels.ragged import Ragged

# Turns an index in a chunk into words such as "run.jsonl: line 12".
Place = Callable[[int], str]


class RolloutError(ValueError):
    """A broken or ambiguous file. The message starts with the place."""


@dataclass
class Chunk:
    size: int
    columns: dict[str, Any]
    place: Place
    # The scalar arguments of KL shaping, where the file holds them.
    settings: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._check_lengths()
        if "mask" in self.columns:
            self._drop_masked(self.columns.pop("mask"))
        for name, rows in self._per_token().items():
            self._check_tokens(name, rows, np.isfinite(rows.values), "finite")

    def select(self, rows: list[int]) -> Chunk:
        columns = {name: _select(column, rows) for name, column in self.columns.items()}
        return Chunk(len(rows), columns, lambda index: self.place(rows[index]), self.settings)

    def _per_token(self) -> dict[str, Ragged]:
        return {name: rows for name, rows in self.columns.items() if isinstance(rows, Ragged)}

    def _check_lengths(self) -> None:
        for (name, rows), (other, other_rows) in itertools.pairwise(self._per_token().items()):
            for row in np.flatnonzero(rows.lengths != other_rows.lengths)[:1]:
                raise RolloutError(
                    f"{self.place(row)}: {name} has {rows.lengths[row]} tokens "
                    f"but {other} has {other_rows.lengths[row]}"
                )

    def _check_tokens(self, name: str, rows: Ragged, good: Any, expected: str) -> None:
        if good.all():
            return
        at = int(good.argmin())
        row = int(np.searchsorted(rows.offsets, at, side="right")) - 1
        came = "null or NaN" if np.isnan(rows.values[at]) else rows.values[at]
        raise RolloutError(
            f"{self.place(row)}: {name}[{at - rows.offsets[row]}] must be {expected}, got {came}"
        )

    def _drop_masked(self, mask: Ragged) -> None:
        keep = mask.values == 1
        self._check_tokens("mask", mask, keep | (mask.values == 0), "0 or 1")
        offsets = np.concatenate([[0], np.cumsum(keep)])[mask.offsets]
        for name, rows in self._per_token().items():
            self.columns[name] = Ragged(rows.values[keep], offsets)


def join(chunks: Sequence[Chunk]) -> dict[str, Any]:
    """The columns of one file's chunks, end to end. A single chunk is not copied."""
    names = [name for name in chunks[0].columns if name in COLUMNS]
    return {name: _join([chunk.columns[name] for chunk in chunks]) for name in names}


def _select(column: Any, rows: list[int]) -> Any:
    if isinstance(column, np.ndarray):
        return column[rows]
    items = [column[row] for row in rows]
    return Ragged.from_lists(items) if isinstance(column, Ragged) else items


def _join(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], Ragged):
        values = np.concatenate([part.values for part in parts])
        return Ragged.from_lengths(values, np.concatenate([part.lengths for part in parts]))
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return list(itertools.chain.from_iterable(parts))
