"""Reading with a progress bar, and writing without losing anything."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
import sys
from collections.abc import Collection, Iterator, Sequence
from typing import TextIO

from rlhf_kernels._arrays.libraries import optional
from rlhf_kernels._rollouts.chunk import Chunk
from rlhf_kernels._rollouts.stream import display_name, read_chunks

_BAR_DELAY = 0.5  # seconds, so that quick work shows none


def read(
    path: str,
    renames: Sequence[tuple[str, str]],
    wanted: Collection[str],
    needed: Collection[str] = (),
) -> Iterator[Chunk]:
    columns = dict(renames)
    for name, key in renames:
        if columns[name] != key:
            raise ValueError(f"--column gives {name} twice, as {key!r} and {columns[name]!r}")
    tqdm = optional("tqdm") if sys.stderr.isatty() else None
    if tqdm is None:
        yield from read_chunks(path, columns=columns, wanted=wanted, needed=needed)
        return
    sized = path != "-" and os.path.isfile(path)
    layout = "{l_bar}{bar}| {elapsed}<{remaining}" if sized else "{desc}: {n} responses, {elapsed}"
    total = 1.0 if sized else None
    with tqdm.tqdm(
        desc=display_name(path), total=total, bar_format=layout, delay=_BAR_DELAY, leave=False
    ) as bar:

        def advance(share: float) -> None:
            if sized:
                bar.update(min(share, 1.0) - bar.n)

        chunks = read_chunks(path, columns=columns, wanted=wanted, needed=needed, progress=advance)
        for chunk in chunks:
            yield chunk
            if not sized:
                bar.update(chunk.size)


@contextlib.contextmanager
def output(path: str | None, inputs: Sequence[str]) -> Iterator[TextIO]:
    """Open `path`, or standard output. The old file stays until the new one is complete."""
    if path is None or path == "-":
        yield sys.stdout
        return
    if os.path.exists(path):
        if any(_is_same_file(path, source) for source in inputs):
            raise ValueError(f"{path}: is also an input; choose another output")
        if not os.path.isfile(path):  # a pipe or a device must not be replaced
            with open(path, "w", encoding="utf-8", errors="replace") as file:
                yield file
            return
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".rlhf-kernels-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "x", encoding="utf-8", errors="replace") as file:
            if os.path.exists(target):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename == draft:
            error.filename = path
        raise
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)


def _is_same_file(path: str, source: str) -> bool:
    try:
        status = os.fstat(sys.stdin.fileno()) if source == "-" else os.stat(source)
    except OSError:  # the reader reports a missing input
        return False
    return os.path.samestat(os.stat(path), status)
