"""Cuts JSON text into records and parses each: one a line, in an array, or one after another."""

from __future__ import annotations

import itertools
import json
import re
import reprlib
from collections import Counter
from collections.abc import Iterator
from typing import Any, TextIO

from rlhf_kernels._arrays.libraries import optional
from rlhf_kernels._rollouts.chunk import RolloutError

MAX_RECORD = 256 * 2**20
_BLOCK = 2**20

_KEY_END = re.compile(r'"\s*:')
_UNDECODED = re.compile("[\udc80-\udcff]")
_NOT_SPACE = re.compile(r"\S")
_UP_TO_STRUCTURE = re.compile(r'[^"{}]*')
_UP_TO_QUOTE = re.compile(r'[^"\\]*')
_MAX_DEPTH = 1000


def records(text: TextIO, name: str) -> Iterator[tuple[str, int, dict[str, Any]]]:
    """Yield each object's place, its length in characters, and the object."""
    msgspec = optional("msgspec")
    for line, element, source in _split(text, name):
        place = _place(name, line, element)
        record = _parse_fast(msgspec, source) if msgspec else None
        if record is None:
            record = _parse(source, name, line, element)
        if not isinstance(record, dict):
            raise RolloutError(f"{place}: expected a JSON object, got {reprlib.repr(record)}")
        yield place, len(source), record


def _place(name: str, line: int, element: int) -> str:
    return f"{name}: line {line}, element {element}" if element else f"{name}: line {line}"


def _split(text: TextIO, name: str) -> Iterator[tuple[int, int, str]]:
    line = 1
    while (start := text.read(1)).isspace():
        line += start == "\n"
    if start == "[":  # the whole file may be one line
        yield from _Scanner(text, name, "", line).objects(in_array=True)
        return
    first = text.readline(MAX_RECORD)
    if len(first) == MAX_RECORD:
        raise _too_long(name, line)
    first = start + first
    if start == "{" and not first.rstrip().endswith("}"):
        yield from _Scanner(text, name, first, line).objects(in_array=False)
        return
    rest = iter(lambda: text.readline(MAX_RECORD + 1), "")
    for number, source in enumerate(itertools.chain([first], rest), line):
        if len(source) > MAX_RECORD:
            raise _too_long(name, number)
        # Files that were joined with cat keep a byte-order mark each.
        source = source.removeprefix("\ufeff")
        if source and not source.isspace():
            yield number, 0, source


def _too_long(name: str, line: int) -> RolloutError:
    return RolloutError(f"{name}: line {line}: over the limit of {MAX_RECORD >> 20} MB a record")


class _Scanner:
    """Finds where objects end without parsing them, so that only one is held at a time."""

    def __init__(self, text: TextIO, name: str, buffer: str, line: int) -> None:
        self._text, self._name, self._buffer, self._line = text, name, buffer, line
        self._at = 0

    def objects(self, in_array: bool) -> Iterator[tuple[int, int, str]]:
        for element in itertools.count(1):
            mark = self._peek()
            if mark == "," and element > 1:
                self._at += 1
                mark = self._peek()
            if mark != "{":
                break
            line = self._line
            yield line, element * in_array, self._take(self._object_length())
        if in_array:
            if not mark:
                raise self._error("the file is cut off: its array never closes")
            if mark != "]":
                raise self._error(f"expected a JSON object for each response, got {mark!r}")
            self._at += 1
            mark = self._peek()
        if mark:
            raise self._error(f"unexpected {mark!r} after the last object")

    def _error(self, cause: str) -> RolloutError:
        return RolloutError(f"{self._name}: line {self._line}: {cause}")

    def _take(self, length: int) -> str:
        taken = self._buffer[self._at : self._at + length]
        self._at += length
        self._line += taken.count("\n")
        return taken

    def _refill(self) -> bool:
        held = len(self._buffer) - self._at
        if held > MAX_RECORD:
            raise _too_long(self._name, self._line)
        # Doubling keeps the copying linear in a long record.
        more = self._text.read(min(max(_BLOCK, held), MAX_RECORD + 1 - held))
        self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _peek(self) -> str:
        """Skip whitespace and return the next character, or nothing at the end."""
        while not (match := _NOT_SPACE.search(self._buffer, self._at)):
            self._take(len(self._buffer) - self._at)
            if not self._refill():
                return ""
        self._take(match.start() - self._at)
        return match.group()

    def _object_length(self) -> int:
        """Up to the matching brace. If there is none, the parser will name the fault."""
        length, depth, in_string = 0, 0, False
        while True:
            if self._at + length >= len(self._buffer):
                if not self._refill():
                    return len(self._buffer)
                continue
            skip = _UP_TO_QUOTE if in_string else _UP_TO_STRUCTURE
            skipped = skip.match(self._buffer, self._at + length)
            end = skipped.end() if skipped else len(self._buffer)
            mark = self._buffer[end : end + 1]
            length = end - self._at + len(mark) + (mark == "\\")
            if mark == '"':
                in_string = not in_string
            elif mark in ("{", "}"):
                depth += 1 if mark == "{" else -1
                if depth == 0:
                    return length
                if depth > _MAX_DEPTH:
                    raise self._error("the JSON is nested too deeply")


def _parse_fast(msgspec: Any, source: str) -> Any:
    """None wherever the standard parser could answer otherwise, so that the two always agree."""
    try:
        record = msgspec.json.decode(source)
    except (msgspec.DecodeError, ValueError, RecursionError):  # also for NaN, which Python writes
        return None
    if not isinstance(record, dict):
        return None
    # msgspec silently keeps the last of two equal keys.
    if len(_KEY_END.findall(source)) > len(record) and any(
        source.count(f'"{key}"') > 1 for key in record
    ):
        return None
    return record


def _parse(source: str, name: str, line: int, element: int) -> Any:
    last_pairs: list[tuple[str, Any]] = []

    def keep(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal last_pairs
        last_pairs = pairs  # the outermost object closes last
        return dict(pairs)

    if not source.isascii() and (byte := _UNDECODED.search(source)):
        line += source.count("\n", 0, byte.start())
        cause = f"byte {ord(byte.group()) & 0xFF:#x} is not UTF-8; save the file as UTF-8"
    else:
        try:
            record = json.loads(source, object_pairs_hook=keep)
        except json.JSONDecodeError as error:
            line += min(error.lineno - 1, source.rstrip().count("\n"))
            cause = _syntax_cause(error, source)
        except RecursionError:
            cause = "the JSON is nested too deeply"
        except ValueError:
            cause = "an integer has too many digits"
        else:
            if not isinstance(record, dict) or len(last_pairs) == len(record):
                return record
            [(key, _)] = Counter(key for key, _ in last_pairs).most_common(1)
            cause = f"the key {reprlib.repr(key)} appears twice"
    raise RolloutError(f"{_place(name, line, element)}: {cause}")


def _syntax_cause(error: json.JSONDecodeError, source: str) -> str:
    text = source.strip()
    message = error.msg.removesuffix(" at").removesuffix(" starting")
    cause = f"invalid JSON at column {error.colno}: {message[0].lower()}{message[1:]}"
    if not text.startswith(("{", "[")):
        return f"expected a JSON object, got {reprlib.repr(text)}"
    if not text.endswith(("}", "},")) or error.pos >= len(source.rstrip()):
        return f"the record is cut off ({cause})"
    return cause
