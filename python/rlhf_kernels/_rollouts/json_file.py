"""JSON as records: one per line, one after another, in an array, or in one of pandas' tables."""

from __future__ import annotations

import contextlib
import itertools
import json
import re
import reprlib
from collections import Counter
from collections.abc import Iterator
from typing import Any, TextIO

import jiter
import numpy as np

from rlhf_kernels._rollouts import chunk
from rlhf_kernels._rollouts.chunk import Record, RolloutError, check_size, to_utf8

BLOCK = 2**18

_CUT_OFF = "the record is cut off"
_OPEN_STRING = f"{_CUT_OFF}, or a string holds a raw line break or tab"
_SPACE = re.compile(r"\s+", re.ASCII)
# Files that were joined with cat keep a byte-order mark each.
_BETWEEN = re.compile(r"[\s,\ufeff]+", re.ASCII)
_ESCAPE = re.compile(rb"(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f][0-9a-f]{2})|\\.")
# It tells where a value ends or goes wrong. jiter reads the values, so this converts no number.
_SCANNER = json.JSONDecoder(parse_float=len, parse_int=len, object_pairs_hook=list)


def _loads(source: bytes) -> Any:
    """jiter, made to take half a surrogate pair, and a key twice below the outermost object."""
    if len(source) > BLOCK:
        # jiter aborts the process when memory runs out, so ask for about as much first.
        np.empty(4 * len(source) + 64 * source.count(b","), np.uint8)
    with contextlib.suppress(ValueError):
        return jiter.from_json(source, catch_duplicate_keys=True, cache_mode="keys")
    value = jiter.from_json(_ESCAPE.sub(lambda match: rb"\ufffd" if match[1] else match[0], source))
    pairs = _SCANNER.decode(source.decode()) if isinstance(value, dict) else []
    for key in (key for key, count in Counter(key for key, _ in pairs).items() if count > 1):
        raise ValueError(f"the key {reprlib.repr(key)} appears twice")
    return value


def try_loads(source: bytes) -> Any:
    with contextlib.suppress(ValueError):
        return _loads(source)


def json_records(text: TextIO, name: str) -> Iterator[Record]:
    records = _objects(text, name)
    for place, size, record in records:
        if not (rows := _table_rows(record)):
            yield from itertools.chain([(place, size, record)], records)
        for number, row in enumerate(rows, 1):
            yield f"{place}, row {number}", size // len(rows), row


def _objects(text: TextIO, name: str) -> Iterator[Record]:
    for number in itertools.count(1):
        line = text.readline(BLOCK)
        # A line that starts an array may be the whole file.
        if (is_object := line.startswith("{")) and not line.endswith("\n"):
            line += text.readline(chunk.MAX_RECORD)
            check_size(len(line), f"{name}: line {number}")
        if is_object and (record := try_loads(to_utf8(line, name, number))) is not None:
            yield f"{name}: line {number}", len(line), record
        elif not _SPACE.fullmatch(line) or not line.endswith("\n"):
            yield from _Values(text, name, number, line).records()
            return


class _Values:
    """JSON that is not one object per line."""

    def __init__(self, text: TextIO, name: str, line: int, held: str) -> None:
        self._text, self._name, self._line, self._held = text, name, line, held
        self._at, self._reach = 0, 256

    def records(self) -> Iterator[Record]:
        while mark := self._mark(_BETWEEN):
            yield from self._array() if mark == "[" else [self._record("")]

    def _array(self) -> Iterator[Record]:
        for element in itertools.count(1):
            self._take(1)
            if element > 1 or self._mark() != "]":
                yield self._record(f", element {element}")
            if (mark := self._mark()) != ",":
                break
        if mark != "]":
            raise self._error("expected ',' or ']'" if mark else "the file is cut off")
        self._take(1)
        if mark := self._mark():
            raise self._error(f"unexpected {mark!r} after the array")

    def _record(self, element: str) -> Record:
        if (mark := self._mark()) != "{":
            came = reprlib.repr(self._peek(200).split("\n")[0])
            raise self._error(f"expected a JSON object, got {came}" if mark else _CUT_OFF)
        place, size = f"{self._name}: line {self._line}{element}", self._measure(element)
        source = to_utf8(self._peek(size), self._name, self._line)
        try:
            record = _loads(source)
        except ValueError as error:
            raise self._error(f"in this record, {error}", element) from None
        self._reach = min(2 * size, chunk.MAX_RECORD + 1)
        self._take(size)
        return place, size, record

    def _measure(self, element: str) -> int:
        """The length of the object that starts here."""
        while True:
            source, first = self._peek(self._reach), self._line
            try:
                return _SCANNER.raw_decode(source + "\n")[1]  # an open string fails at that break
            except RecursionError:
                raise self._error("the JSON is nested too deeply", element) from None
            except json.JSONDecodeError as error:
                if "}" in source[error.pos :]:  # so more text would not help
                    self._line += error.lineno - 1
                    near = source[max(0, error.pos - 20) : error.pos + 1]
                    where = f"at {near!r}, in the record from line {first}"
                    cause = _OPEN_STRING if near.endswith(("\n", "\t")) else error.msg
                    raise self._error(f"invalid JSON {where}: {cause}", element) from None
            if len(source) < self._reach:
                raise self._error(_CUT_OFF, element)
            check_size(self._reach, f"{self._name}: line {first}{element}")
            self._reach = min(4 * self._reach, chunk.MAX_RECORD + 1)

    def _error(self, cause: str, element: str = "") -> RolloutError:
        return RolloutError(f"{self._name}: line {self._line}{element}: {cause}")

    def _peek(self, size: int) -> str:
        if (lacking := self._at + size - len(self._held)) > 0:
            self._held, self._at = self._held[self._at :] + self._text.read(max(BLOCK, lacking)), 0
        return self._held[self._at : self._at + size]

    def _take(self, size: int) -> None:
        self._line += self._held.count("\n", self._at, self._at + size)
        self._at += size

    def _mark(self, skipped: re.Pattern[str] = _SPACE) -> str:
        """The next character that is not `skipped`; nothing at the end."""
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
