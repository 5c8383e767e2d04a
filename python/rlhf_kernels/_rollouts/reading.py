"""The files of a run as one stream of chunks, with their groups."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from rlhf_kernels._rollouts.chunk import Chunk
from rlhf_kernels._rollouts.columns import COLUMNS, Resolver, plain
from rlhf_kernels._rollouts.groups import VERL_PADDING, Groups
from rlhf_kernels._rollouts.stream import ROLLOUTS, Stages, display_name, file_size, read_chunks


class Reading:
    """Iterates over (file, chunk). `progress` is told the bytes and the responses read so far."""

    def __init__(
        self,
        files: Sequence[str],
        resolver: Resolver,
        progress: Callable[[float, int], None],
        *,
        needed: Collection[str] = (),
        keep_padding: bool = False,
        stages: Stages = ROLLOUTS,
    ) -> None:
        self.files, self._resolver, self._progress = files, resolver, progress
        self._needed, self._keep_padding, self._stages = needed, keep_padding, stages
        self.count = self.padding = 0
        self.groups = Groups(resolver)
        # In the order met: each column with its key, and what the groups of a file are by.
        self.keys: dict[tuple[str, str], None] = {}
        self.bases: dict[str, None] = {}

    def is_named(self, column: str) -> bool:
        """Whether the user gave a key for it."""
        return bool(self._resolver.renames.get(column))

    def __iter__(self) -> Iterator[tuple[str, Chunk]]:
        unseen, done = set(filter(self.is_named, self._resolver.wanted)) - {*COLUMNS}, 0
        for file in self.files:
            for chunk in self._read(file, done, size := file_size(file)):
                self.count += chunk.size
                self.keys |= dict.fromkeys(chunk.keys.items())
                unseen = {name for name in unseen if _is_blank(chunk.get(name))}
                yield file, chunk
            self.bases[self.groups.basis], done = None, done + size
        first = display_name(self.files[0])
        for name in sorted(unseen):
            raise ValueError(f"{first}: no row has a value for {self._resolver.renames[name]!r}")
        if not self.count:
            raise ValueError(f"{first}: holds only verl's padding")

    def _read(self, file: str, start: int, size: int) -> Iterator[Chunk]:
        def advance(share: float) -> None:
            self._progress(start + min(share, 1.0) * size, self.count)

        chunks = read_chunks(file, self._resolver, self._needed, advance, self._stages)
        if not self._keep_padding:
            chunks = (chunk for chunk in map(self._without_padding, chunks) if chunk.size)
        is_grouped = "prompt_id" in self._resolver.wanted
        return self.groups.of_file(chunks, display_name(file)) if is_grouped else chunks

    def _without_padding(self, chunk: Chunk) -> Chunk:
        uids = chunk.get("prompt_id") if plain(chunk.keys.get("prompt_id", "")) == "uid" else []
        real = [row for row, uid in enumerate(uids) if not VERL_PADDING.fullmatch(uid or "")]
        self.padding += len(uids) - len(real)
        if len(real) == len(uids):
            return chunk
        columns = {
            name: [x[row] for row in real] if isinstance(x, list) else x[np.array(real, int)]
            for name, x in chunk.columns.items()
        }
        return Chunk(
            len(real), columns, lambda at: chunk.place(real[at]), chunk.keys, chunk.settings
        )


def _is_blank(cells: Any) -> bool:
    return all(cell is None for cell in cells) if isinstance(cells, list) else np.isnan(cells).all()
