"""CSV and TSV as the records of their JSON twin: each cell is typed by what its column is for."""

from __future__ import annotations

import ast
import contextlib
import csv
import itertools
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TextIO

from rlhf_kernels._grading.references import targets
from rlhf_kernels._rollouts import texts
from rlhf_kernels._rollouts.chunk import Record, RolloutError, numbered_lines, to_utf8
from rlhf_kernels._rollouts.columns import COLUMNS, Resolver, plain
from rlhf_kernels._rollouts.json_file import try_loads

_MAX_TITLE_LINES = 50
_MAX_CELL = 2**25
_WORDS = {"true": True, "false": False} | dict.fromkeys(["", "na", "n/a", "#n/a", "null", "none"])
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?(nan|inf)")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.I)
# How NumPy prints an array, unlike Python a list. Strings are matched only to be kept.
_NUMPY = re.compile(
    r"""(?P<text>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|(?P<drop>array(?=\()|,\s*dtype=[^)]*)"""
    r"""|(?P<nan>nan)|(?P<gap>(?<=['"\]})\w.])\s+(?=['"[{\w.-]))"""
)
PERCENT = re.compile(r"%|percent|pct", re.I)
_LABELS = ("prompt_id", "ground_truth", "data_source", "by")


def csv_records(text: TextIO, name: str, resolver: Resolver) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL))
    lines = _lines(text, name)
    top = list(itertools.islice(lines, _MAX_TITLE_LINES))
    start, delimiter = _find_header(top, resolver, name)
    rows = csv.reader(
        itertools.chain(top[start:], lines),
        delimiter=delimiter,
        skipinitialspace=top[start].count(delimiter) == top[start].count(f"{delimiter} "),
        strict=True,
    )
    place = f"{name}: line {start + 1}"
    try:
        header = [key.strip() for key in next(rows)]
        readers = _readers(header, resolver, delimiter)
        for cells in itertools.chain([header], rows):
            if any(bare := [cell.strip() for cell in cells]) and bare != header:
                if len(cells) < len(header) or any(bare[len(header) :]):
                    raise ValueError(f"{len(cells)} cells, but the header has {len(header)}")
                if delimiter == "\t" and _may_be_rows("\t".join(cells), len(header)):
                    raise ValueError("a quoted cell may as well be several rows; save it as CSV")
                if _SUMMARY.fullmatch(bare[0]) and (not all(bare) or readers[0] is not _text):
                    raise ValueError(f"the row {bare[0]!r} is a summary; remove it")
                typed = zip(header, readers, cells, strict=False)
                yield place, sum(map(len, cells)), {key: read(cell) for key, read, cell in typed}
            place = f"{name}: line {start + rows.line_num + 1}"
    except RolloutError:
        raise
    except (csv.Error, ValueError) as error:
        cause = "a quote is unclosed or stray: " if isinstance(error, csv.Error) else ""
        raise RolloutError(f"{place}: {cause}{error}") from None


def _may_be_rows(record: str, width: int) -> bool:
    """TSV is often written without quoting, so that a quote is only text."""
    lines = [line for line in re.split(r"[\r\n]", record) if line]
    return len(lines) > 1 and all(line.count("\t") == width - 1 for line in lines)


def _lines(text: TextIO, name: str) -> Iterator[str]:
    for number, line in numbered_lines(text, name):
        to_utf8(line, name, number)
        yield line.removeprefix("\ufeff")


def _find_header(top: list[str], resolver: Resolver, name: str) -> tuple[int, str]:
    """The first line with two of our columns, or else the widest with one; and its separator."""

    def merit(choice: tuple[int, str]) -> tuple[int, ...]:
        line = top[choice[0]][: 2**16].rstrip().replace("\0", "")
        keys = set(map(plain, next(csv.reader([line], delimiter=choice[1]), [])))
        found = len(resolver._replace(wanted=COLUMNS).plan(dict.fromkeys(keys), True))
        return min(found, 2), len(keys) * (found < 2), -choice[0], found

    if merit(best := max(itertools.product(range(len(top)), ",\t;|"), key=merit))[0]:
        return best
    raise RolloutError(
        f"{name}: line 1: expected JSON or a header with a rollout column, got "
        f"{top[0].strip()[:200]!r}; a column is named with {resolver.naming('reward', 'KEY')}"
    )


def _readers(header: list[str], resolver: Resolver, delimiter: str) -> list[Callable[[str], Any]]:
    def number(key: str, cell: str) -> Any:
        word = cell.strip().casefold().replace("\N{MINUS SIGN}", "-")
        # Where semicolons part the cells, a comma is decimal, and so a point may mark thousands.
        mark = "," if delimiter != ";" else "." if roles[key] in ("step", "length") else ""
        if (grouped := _THOUSANDS.fullmatch(word)) and grouped[1] == mark:
            raise ValueError(f"{word!r} may be thousands or a decimal; save it without the mark")
        if _NUMBER.fullmatch(digits := word.removesuffix("%").rstrip()):
            return float(digits.replace(",", ".")) / (
                1 if digits == word or PERCENT.search(key) else 100
            )
        return _WORDS[word] if word in _WORDS else _structure(cell.strip())

    roles = resolver.roles(header)
    readers = dict.fromkeys(
        _LABELS, lambda cell: _text(cell.strip(), may_be_reference=True) or None
    )
    readers |= {"prompt": lambda cell: _text(cell) or None, "response": _text, "?": str}
    return [readers.get(roles.get(key, "?"), partial(number, key)) for key in header]


def _text(cell: str, may_be_reference: bool = False) -> Any:
    """Messages, and lists of strings, are unpacked. The interval [0, 1] stays text."""
    value = _structure(cell) if "'" in cell or '"' in cell else cell
    has_target = may_be_reference and targets(value) is not value
    return value if has_target or isinstance(value, list) or texts.conversation(value) else cell


def _structure(cell: str) -> Any:
    """pandas writes a list, a dict or an array as Python prints it."""
    if cell.startswith(("[", "{")):
        if (parsed := try_loads(cell.encode())) is not None:
            return parsed
        mended = {"drop": "", "nan": "None", "gap": ","}
        source = _NUMPY.sub(lambda match: mended.get(match.lastgroup or "", match[0]), cell)
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(source)
    return cell
