"""What passes between the stages of the reader: records of a file, then chunks of responses."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TextIO

MAX_RECORD = 256 * 2**20

# A place such as "run.jsonl: line 12", a size in bytes, and the row's cells by key.
Record = tuple[str, int, dict[str, Any]]
# Turns an index in a chunk into a place.
Place = Callable[[int], str]
# How the caller's user names the key of a column, for advice in a message: (column, key) -> words.
Naming = Callable[[str, str], str]


class RolloutError(ValueError):
    """A broken or ambiguous file. The message starts with the place."""


def check_size(size: int, place: str) -> None:
    if size > MAX_RECORD:
        raise RolloutError(f"{place}: over the limit of {MAX_RECORD >> 20} MB per record")


def numbered_lines(text: TextIO, name: str) -> Iterator[tuple[int, str]]:
    """A line that is too long is refused before it is read whole."""
    for number, line in enumerate(iter(lambda: text.readline(MAX_RECORD + 1), ""), 1):
        check_size(len(line), f"{name}: line {number}")
        yield number, line


def to_utf8(text: str, name: str, line: int) -> bytes:
    """`text` starts on `line`, and has the bytes that could not be decoded as surrogates."""
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        line, byte = line + text.count("\n", 0, error.start), ord(text[error.start]) & 0xFF
        cause = f"byte {byte:#x} is not UTF-8; save the file as UTF-8"
        raise RolloutError(f"{name}: line {line}: {cause}") from None


@dataclass
class Chunk:
    size: int
    columns: dict[str, Any]
    place: Place
    # The file's key for each column.
    keys: dict[str, str]
    # The scalar arguments of KL shaping, where the file holds them.
    settings: dict[str, float]

    def get(self, name: str) -> Any:
        return self.columns[name] if name in self.columns else [None] * self.size
