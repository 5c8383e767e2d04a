"""How every command reads: with a progress bar, and with an account of what it took."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from tqdm import tqdm

from rlhf_kernels._rollouts.chunk import Chunk
from rlhf_kernels._rollouts.columns import COLUMNS, Resolver, check_renames, plain
from rlhf_kernels._rollouts.groups import NO_GROUP, Groups
from rlhf_kernels._rollouts.stream import display_name, file_size, read_chunks

# What a dump may have logged, for `eval` and `report`.
FIGURES = ("length", "entropy", "correct")

_BAR_DELAY = 0.5  # seconds, so that quick work shows none
_VERL_PADDING = re.compile(r"pad[0-9a-f]{32}_\d+_0")


class Reading:
    """The chunks of `files`. `asked` has the keys that flags other than --column ask for."""

    def __init__(
        self,
        arguments: argparse.Namespace,
        files: Sequence[str],
        wanted: Collection[str],
        *,
        needed: Collection[str] = (),
        asked: dict[str, str] | None = None,
        keep_padding: bool = False,
    ) -> None:
        self._renames = dict(arguments.column)
        for name, key in arguments.column:
            if self._renames[name] != key:
                raise ValueError(
                    f"--column gives {name} twice, as {key!r} and {self._renames[name]!r}"
                )
        check_renames(self._renames, (*COLUMNS, "data_source", *FIGURES))
        self.files, self.count, self.padding = files, 0, 0
        self.groups = Groups(trusted=self.is_named("prompt_id"))
        asked = asked or {}
        self._resolver = Resolver(self._renames | asked, [*dict.fromkeys(wanted), *asked])
        self._needed, self._keep_padding = needed, keep_padding
        self._keys: dict[tuple[str, str], None] = {}
        self._bases: dict[str, None] = {}

    def is_named(self, column: str) -> bool:
        """Whether --column gives a key for it."""
        return bool(self._renames.get(column))

    def __iter__(self) -> Iterator[tuple[str, Chunk]]:
        sizes = list(map(file_size, self.files))
        layout = "{l_bar}{bar}| {elapsed}<{remaining}" if all(sizes) else "{desc}: {elapsed}"
        renames = self._resolver.renames
        unseen = {name for name in self._resolver.wanted if renames.get(name)} - {*COLUMNS}
        hidden = not (sys.stderr and sys.stderr.isatty())
        with tqdm(
            total=sum(sizes), bar_format=layout, delay=_BAR_DELAY, leave=False, disable=hidden
        ) as bar:
            for file, size in zip(self.files, sizes, strict=True):
                for chunk in self._read(file, size, bar):
                    self.count += chunk.size
                    self._keys |= dict.fromkeys(chunk.keys.items())
                    unseen = {name for name in unseen if _is_blank(chunk.get(name))}
                    yield file, chunk
                    bar.set_description_str(f"{self.count:,} responses", refresh=False)
                    bar.update(0)
                self._bases[self.groups.basis] = None
        for name in sorted(unseen):
            raise ValueError(
                f"{display_name(self.files[0])}: no row has a value for {renames[name]!r}"
            )
        if not self.count:
            raise ValueError(f"{display_name(self.files[0])}: holds only verl's padding")

    def _read(self, file: str, size: int, bar: tqdm[Any]) -> Iterator[Chunk]:
        start = bar.n

        def advance(share: float) -> None:
            bar.update(start + min(share, 1.0) * size - bar.n)

        chunks = read_chunks(file, self._resolver, self._needed, advance)
        if not self._keep_padding:
            chunks = (chunk for chunk in map(self._without_padding, chunks) if chunk.size)
        is_grouped = "prompt_id" in self._resolver.wanted
        return self.groups.of_file(chunks, display_name(file)) if is_grouped else chunks

    def _without_padding(self, chunk: Chunk) -> Chunk:
        """verl fills a batch up with rows that are not responses, and dumps those too."""
        uids = chunk.get("prompt_id") if plain(chunk.keys.get("prompt_id", "")) == "uid" else []
        real = [row for row, uid in enumerate(uids) if not _VERL_PADDING.fullmatch(uid or "")]
        self.padding += len(uids) - len(real)
        if len(real) == len(uids):
            return chunk
        columns = {
            name: [cells[row] for row in real]
            if isinstance(cells, list)
            else cells[np.array(real, int)]
            for name, cells in chunk.columns.items()
        }
        return replace(
            chunk, size=len(real), columns=columns, place=lambda at: chunk.place(real[at])
        )

    def account(self) -> str:
        """As in "read 8 responses in 2 groups of 4 by uid; columns: prompt_id=uid, reward"."""
        sizes = np.bincount(self.groups.numbers[self.groups.numbers != NO_GROUP])
        groups = "no groups"
        if len(sizes):
            span = " to ".join(map(str, dict.fromkeys([sizes.min(), sizes.max()])))
            scopes = [key for name, key in self._keys if name in ("step", "by")]
            scopes += ["file"] * (len(self.files) > 1)
            groups = f"{len(sizes):,} group{'s' * (len(sizes) > 1)} of {span}"
            groups += f" by {' or '.join(filter(None, self._bases))}"
            groups += f" within each {' and '.join(scopes)}" * bool(scopes)
        taken = [(name.split()[0], key) for name, key in self._keys if key and name != "row"]
        columns = ", ".join(name if name == key else f"{name}={key}" for name, key in taken)
        return (
            f"read {self.count:,} response{'s' * (self.count != 1)} in {groups}; columns: {columns}"
        )


def _is_blank(cells: Any) -> bool:
    return all(cell is None for cell in cells) if isinstance(cells, list) else np.isnan(cells).all()
