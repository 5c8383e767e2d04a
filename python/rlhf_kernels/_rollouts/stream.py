"""Opens a rollout file, tells its format from its content, and streams it in chunks."""

from __future__ import annotations

import contextlib
import gzip
import io
import json
import os
import re
import sys
import zlib
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from rlhf_kernels._rollouts.chunk import Chunk, Record, RolloutError
from rlhf_kernels._rollouts.columns import Resolver
from rlhf_kernels._rollouts.csv_file import csv_records
from rlhf_kernels._rollouts.json_file import json_records
from rlhf_kernels._rollouts.parquet_file import parquet_records
from rlhf_kernels._rollouts.rows import chunks

_BUFFER = 2**18
_NOT_JSON = re.compile(r"\s*([^\s{[]|\[[^\W\d])")  # a title may be "[Run 3]"
_UNREAD = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "a zip archive, an Excel workbook or a torch.save file",
    (b"\x28\xb5\x2f\xfd",): "compressed with zstd",
    (b"\xfd7zX",): "compressed with xz",
    (b"BZh9",): "compressed with bzip2",
    (b"ARROW1", b"\xff\xff\xff\xff"): "an Arrow file",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a pickle",
    (b"\x93NUMPY",): "a NumPy array",
    (b"version https://git-lfs",): "a Git LFS pointer",
}


class Stages(NamedTuple):
    """From a file's text, and how that begins, to records; and from records to chunks."""

    parse: Callable[[io.TextIOWrapper, str, str, Resolver], Iterator[Record]]
    gather: Callable[[Iterator[Record], Resolver, Collection[str]], Iterator[Chunk]]


def _parse(text: io.TextIOWrapper, head: str, name: str, resolver: Resolver) -> Iterator[Record]:
    if not _NOT_JSON.match(head):
        return json_records(text, name)
    text.reconfigure(newline="")
    return csv_records(text, name, resolver)


ROLLOUTS = Stages(_parse, chunks)


def read_chunks(
    location: str,
    resolver: Resolver,
    needed: Collection[str] = (),
    progress: Callable[[float], None] = lambda share: None,
    stages: Stages = ROLLOUTS,
) -> Iterator[Chunk]:
    """Yield at least one chunk. `progress` is told the share read so far, or 0 for a pipe."""
    name, size, last = display_name(location), file_size(location), None
    with contextlib.ExitStack() as stack:
        is_piped = location == "-"
        file: Any = sys.stdin.buffer if is_piped else stack.enter_context(open(location, "rb"))
        # Over a stream that is buffered itself, even a pipe's first bytes come all at once.
        stream = io.BufferedReader(file, _BUFFER)
        stack.callback(stream.detach)  # or it would close standard input
        try:
            if zipped := stream.peek().startswith(b"\x1f\x8b"):
                stream = io.BufferedReader(gzip.GzipFile(fileobj=stream), _BUFFER)
            head = stream.peek()
            for kind in (kind for marks, kind in _UNREAD.items() if head.startswith(marks)):
                raise RolloutError(f"{name}: is {kind}; expected JSON, CSV or Parquet")
            if is_parquet := head.startswith(b"PAR1"):
                # Parquet's index is at its end, so what cannot seek is read whole.
                source = location if size and not zipped else stream.read()
                records = parquet_records(source, name, resolver, progress)
            else:
                encoding = json.detect_encoding(head)
                # An escaped byte is reported later, with its line.
                text = io.TextIOWrapper(stream, encoding, "surrogateescape")
                text._CHUNK_SIZE = _BUFFER  # type: ignore[attr-defined]  # the default is 8 KB
                stack.callback(text.detach)
                records = stages.parse(text, head.decode(encoding, "replace"), name, resolver)
            for last in stages.gather(records, resolver, needed):
                yield last
                if not is_parquet:
                    progress(size and file.tell() / size)
        except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError, MemoryError) as error:
            where = f"{last.place(last.size - 1)} or later" if last else name
            if isinstance(error, MemoryError):
                raise MemoryError(where) from None
            layer = "text" if isinstance(error, UnicodeError) else "gzip stream"
            raise RolloutError(f"{where}: the {layer} is broken or cut off: {error}") from None
    if last is None:
        raise RolloutError(f"{name}: the file holds no responses")


def file_size(location: str) -> int:
    """0 for a pipe."""
    return os.path.getsize(location) if location != "-" and os.path.isfile(location) else 0


def display_name(location: str) -> str:
    return "standard input" if location == "-" else printable(location)


def printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)
