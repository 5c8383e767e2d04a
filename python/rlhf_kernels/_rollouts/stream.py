"""Opens a rollout file, tells its format from its content, and streams it in chunks."""

from __future__ import annotations

import codecs
import contextlib
import gzip
import io
import os
import sys
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from rlhf_kernels._rollouts.chunk import Chunk, RolloutError
from rlhf_kernels._rollouts.json_rows import json_chunks
from rlhf_kernels._rollouts.names import COLUMNS, Resolver
from rlhf_kernels._rollouts.parquet import parquet_chunks

_GZIP, _PARQUET = b"\x1f\x8b", b"PAR1"
_BUFFER = 2**18
_UNREAD = {
    b"PK\x03\x04": "a zip archive",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zX": "compressed with xz",
    b"BZh9": "compressed with bzip2",
    b"ARRO": "an Arrow file",
}


def read_chunks(
    path: str | os.PathLike[str],
    *,
    columns: Mapping[str, str] | None = None,
    wanted: Collection[str] = COLUMNS,
    needed: Collection[str] = (),
    progress: Callable[[float], None] = lambda share: None,
) -> Iterator[Chunk]:
    """Yield at least one chunk, each with the same columns.

    Args:
        columns: Our names, then the file's.
        wanted: The columns to read; faults in the others go unnoticed.
        needed: Those of them that must be there.
        progress: Told the share of the file that has been read, unless it is a pipe.
    """
    resolver = Resolver(columns, wanted, needed)
    location = os.fsdecode(path)
    name = display_name(location)
    last = None
    with contextlib.ExitStack() as stack:
        file = sys.stdin.buffer if location == "-" else stack.enter_context(open(location, "rb"))
        try:
            for last in _chunks(file, location, name, resolver, progress):
                yield last
        except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError) as error:
            where = f"{last.place(last.size - 1)} or later" if last else name
            layer = "text" if isinstance(error, UnicodeError) else "gzip stream"
            raise RolloutError(f"{where}: the {layer} is broken or cut off: {error}") from None
    if last is None:
        raise RolloutError(f"{name}: the file holds no responses")


def display_name(location: str) -> str:
    if location == "-":
        return "standard input"
    return location if location.isprintable() else ascii(location)


def _chunks(
    file: Any, location: str, name: str, resolver: Resolver, progress: Callable[[float], None]
) -> Iterator[Chunk]:
    size = os.path.getsize(location) if location != "-" and os.path.isfile(location) else 0
    head, stream = _peek(file)
    zipped = head.startswith(_GZIP)
    if zipped:
        head, stream = _peek(gzip.GzipFile(fileobj=stream))
    if head in _UNREAD:
        raise RolloutError(f"{name}: is {_UNREAD[head]}; expected JSON, gzipped JSON or Parquet")
    if head == _PARQUET:
        # Parquet's index is at its end, so what cannot seek is read whole.
        source = location if size and not zipped else stream.read()
        yield from parquet_chunks(source, name, resolver, progress)
        return
    encoding = _encoding(head)
    # An escaped byte is reported later, with its line.
    errors = "surrogateescape" if encoding == "utf-8-sig" else "strict"
    text = io.TextIOWrapper(stream, encoding, errors)
    text._CHUNK_SIZE = _BUFFER  # type: ignore[attr-defined]  # the default is 8 KB a read
    for chunk in json_chunks(text, name, resolver):
        yield chunk
        if size:
            progress(file.tell() / size)


def _encoding(head: bytes) -> str:
    """From the byte-order mark, else from the zero bytes around JSON's first, ASCII, character."""
    if head in (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if head[1:2] == b"\0":
        return "utf-16-le"
    return "utf-16-be" if head[:1] == b"\0" else "utf-8-sig"


def _peek(file: Any) -> tuple[bytes, io.BufferedReader[Any]]:
    head = file.read(4)
    return head, io.BufferedReader(_Rewound(head, file), _BUFFER)


class _Rewound(io.RawIOBase):
    """A stream with its first bytes put back, which a pipe cannot do for itself."""

    def __init__(self, head: bytes, rest: Any) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or int(self._rest.readinto(buffer))
