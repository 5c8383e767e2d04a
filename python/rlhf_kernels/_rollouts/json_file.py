"""JSON as records: one a line, one after another, in an array, or in one of pandas' tables."""

from __future__ import annotations

import itertools
import re
import reprlib
from collections.abc import Iterator
from typing import Any, TextIO

import jiter
import numpy as np

from rlhf_kernels._rollouts import chunk
from rlhf_kernels._rollouts.chunk import Record, RolloutError, check_size, to_utf8

BLOCK = 2**18

_SPACE = re.compile(rb"\s+")
# Files that were joined with cat keep a byte-order mark each.
_BETWEEN = re.compile(rb"[\s,]+|\xef\xbb\xbf")
_FAULT = re.compile(r"(.*) at line (\d+) column (\d+)", re.S)
_ESCAPE = re.compile(rb"(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f][0-9a-f]{2})|\\.")
_CAUSES = {
    "EOF": "the record is cut off",
    "control": "the record is cut off, or a string holds a raw line break or tab",
    "recursion": "the JSON is nested too deeply",
    "number out of range": "an integer has too many digits",
}


def _loads(source: bytes, unique_keys: bool = True) -> Any:
    """jiter, which is made to take two things that it refuses in valid JSON."""
    if len(source) > BLOCK:
        # jiter aborts the process when memory runs out, so ask for about as much first.
        np.empty(4 * len(source) + 64 * source.count(b","), np.uint8)
    try:
        return jiter.from_json(source, catch_duplicate_keys=unique_keys, cache_mode="keys")
    except ValueError as error:
        cause, at = _fault(error, source)
        if "hex escape" in cause:  # half a surrogate pair
            mended = _ESCAPE.sub(lambda match: rb"\ufffd" if match[1] else match[0], source)
            if mended != source:
                return _loads(mended, unique_keys)
        # Only a key of the outermost object is followed by a single closing brace.
        if "duplicate" in cause and try_loads(source[:at] + b"0}", False) is None:
            record = _loads(source, False)
            if all(source.count(f'"{key}"'.encode()) < 2 for key in record if isinstance(key, str)):
                return record
        raise


def try_loads(source: bytes, unique_keys: bool = True) -> Any:
    try:
        return _loads(source, unique_keys)
    except ValueError:
        return None


def _fault(error: ValueError, source: bytes) -> tuple[str, int]:
    """The parser's cause, and the index of the byte that it names."""
    cause, line, column = _FAULT.findall(str(error))[0]
    return cause, len(source) - len(source.split(b"\n", int(line) - 1)[-1]) + int(column) - 1


def json_records(text: TextIO, name: str) -> Iterator[Record]:
    records = _objects(text, name)
    for place, size, record in records:
        if not (rows := _table_rows(record)):
            yield from itertools.chain([(place, size, record)], records)
        for number, row in enumerate(rows, 1):
            yield f"{place}, row {number}", size // len(rows), row


def _objects(text: TextIO, name: str) -> Iterator[Record]:
    for number in itertools.count(1):
        pieces = [to_utf8(line := text.readline(BLOCK), name, number)]
        # A line that starts an array may be the whole file.
        while (is_object := pieces[0].startswith(b"{")) and line and not line.endswith("\n"):
            check_size(len(pieces) * BLOCK, f"{name}: line {number}")
            pieces.append(to_utf8(line := text.readline(BLOCK), name, number))
        source = b"".join(pieces)
        if is_object and (record := try_loads(source)) is not None:
            yield f"{name}: line {number}", len(source), record
        elif not source.isspace() or not line.endswith("\n"):
            yield from _Values(text, name, number, source).records()
            return


class _Values:
    """JSON that is not one object a line. The parser's complaint tells where each value ends."""

    def __init__(self, text: TextIO, name: str, line: int, held: bytes) -> None:
        self._text, self._name, self._line, self._held = text, name, line, held
        self._at, self._reach = 0, 256

    def records(self) -> Iterator[Record]:
        while mark := self._mark(_BETWEEN):
            yield from self._array() if mark == b"[" else [self._record("")]

    def _array(self) -> Iterator[Record]:
        for element in itertools.count(1):
            self._take(1)
            if element > 1 or self._mark() != b"]":
                yield self._record(f", element {element}")
            if (mark := self._mark()) != b",":
                break
        if mark != b"]":
            raise self._error("expected ',' or ']'" if mark else "the file is cut off")
        self._take(1)
        if mark := self._mark():
            raise self._error(f"unexpected {mark.decode(errors='replace')!r} after the array")

    def _record(self, element: str) -> Record:
        if (mark := self._mark()) != b"{":
            came = reprlib.repr(self._peek(200).split(b"\n")[0].decode(errors="replace"))
            raise self._error(f"expected a JSON object, got {came}" if mark else _CAUSES["EOF"])
        place, reach = f"{self._name}: line {self._line}{element}", self._reach
        while True:
            source = self._peek(reach)
            try:
                record = _loads(source)
                break
            except ValueError as error:
                cause, at = _fault(error, source)
            if cause == "trailing characters":
                reach = at
            elif cause.startswith("EOF") and len(source) == reach:
                check_size(reach, place)
                reach = min(4 * reach, chunk.MAX_RECORD + 1)
            else:
                raise self._error(self._explain(cause, source, at), element)
        self._reach = 2 * len(source)
        self._take(len(source))
        return place, len(source), record

    def _explain(self, cause: str, source: bytes, at: int) -> str:
        if "duplicate" in cause:
            return f"the key {reprlib.repr(cause.partition('key ')[2][1:-1])} appears twice"
        for known in (ours for start, ours in _CAUSES.items() if cause.startswith(start)):
            return known
        near, first = source[max(0, at - 20) : at + 1].decode(errors="replace"), self._line
        self._line += source.count(b"\n", 0, at)
        return f"invalid JSON at {near!r}, in the record from line {first}: {cause}"

    def _error(self, cause: str, element: str = "") -> RolloutError:
        return RolloutError(f"{self._name}: line {self._line}{element}: {cause}")

    def _peek(self, size: int) -> bytes:
        if self._at + size > len(self._held):
            held, self._at = self._held[self._at :], 0
            more = self._text.read(max(BLOCK, size - len(held)))
            self._held = held + to_utf8(more, self._name, self._line + held.count(b"\n"))
        return self._held[self._at : self._at + size]

    def _take(self, size: int) -> None:
        self._line += self._held.count(b"\n", self._at, self._at + size)
        self._at += size

    def _mark(self, skipped: re.Pattern[bytes] = _SPACE) -> bytes:
        """The next byte that is not `skipped`; nothing at the end."""
        while space := skipped.match(ahead := self._peek(256)):
            self._take(space.end())
        return ahead[:1]


def _table_rows(record: dict[str, Any]) -> list[dict[str, Any]]:
    """The rows of pandas' `to_json`, by default or split as in a W&B table; else none."""
    header, data = record.get("columns"), record.get("data")
    is_split = "_type" in record or record.keys() <= {"columns", "index", "data"}
    if is_split and isinstance(header, list) and isinstance(data, list):
        is_table = all(isinstance(row, list) and len(row) == len(header) for row in data)
        return [dict(zip(map(str, header), row, strict=True)) for row in data if is_table]
    index: Any = next(iter(record.values()), {})
    is_table = all(isinstance(c, dict) and c.keys() == index.keys() for c in record.values())
    # With any other index, the cells may as well be objects: the error for those names the layout.
    labels = index if is_table and all(map(str.isdigit, index)) else []
    return [{key: column[label] for key, column in record.items()} for label in labels]
