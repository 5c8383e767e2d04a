"""Gathers records into chunks, and holds every record to the columns of the first."""

from __future__ import annotations

import reprlib
import warnings
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from rlhf_kernels._rollouts import lists
from rlhf_kernels._rollouts.cells import build_columns
from rlhf_kernels._rollouts.chunk import Chunk, Record, RolloutError
from rlhf_kernels._rollouts.columns import COLUMNS, PER_TOKEN, Plan, Resolver, name_of, plain

# Small enough that a chunk's Python floats are still in the cache when they are packed.
CHUNK_BYTES = 2**18

_MAX_PLANS = 1024


def chunks(
    records: Iterable[Record], resolver: Resolver, needed: Collection[str]
) -> Iterator[Chunk]:
    planner, rows, places, held = None, [], [], 0
    for count, record in enumerate(records):
        place, size, cells = record
        try:
            planner = planner or _Planner(record, resolver, needed)
            row = pick(cells, planner.plan(record), resolver.renames)
            if planner.of_lists:
                lists.read_settings(cells, planner.settings)
                rows += (responses := lists.spread(row, planner.keys, count, resolver.naming))
                places += [f"{place}, response {index}" for index in range(len(responses))]
            else:
                rows.append(row)
                places.append(place)
        except ValueError as error:
            raise RolloutError(f"{place}: {error}") from None
        # It takes a second record to tell a failed rollout from a file with other keys.
        if (held := held + size) >= CHUNK_BYTES and count and rows:
            yield planner.chunk(rows, places)
            rows, places, held = [], [], 0
    if planner and rows:
        yield planner.chunk(rows, places)


class _Planner:
    def __init__(self, first: Record, resolver: Resolver, needed: Collection[str]) -> None:
        self._first, self._resolver, self._needed = first, resolver, needed
        self._plans: dict[tuple[object, ...], Plan] = {}
        self._columns: list[str] | None = None
        self._text_keys: set[str] = set()
        self.of_lists = lists.holds_lists(pick(first[2], resolver.plan(first[2], True), ()))
        self.keys: dict[str, str] = {}
        self.settings: dict[str, float] = {}

    def plan(self, record: Record) -> Plan:
        row, renames = record[2], self._resolver.renames
        if (plan := self._plans.get(shape := (*row, *map(type, row.values())))) is not None:
            return plan
        # A table writes a column that it does not use as nulls.
        nullable = {"step", *PER_TOKEN} - {*self._needed, *renames}
        paths = self._resolver.plan(row, self.of_lists).items()
        plan = {t: path for t, path in paths if row[path[0]] is not None or t not in nullable}
        self.keys = {term: ".".join(path) for term, path in plan.items()} | self.keys
        self._text_keys |= {key for key, cell in row.items() if isinstance(cell, str)}
        # A mask may come and go, and so may the label and the reference of a known dump.
        own = {*renames, *(term for term, path in plan.items() if plain(path[0]) == plain(term))}
        found = {*map(name_of, plan)} - ({"prompt_id", "ground_truth"} - own) - {"mask"}
        self._check_like_first([name for name in COLUMNS if name in found], record)
        if len(self._plans) >= _MAX_PLANS:
            self._plans.clear()
        return self._plans.setdefault(shape, plan)

    def _check_like_first(self, columns: list[str], record: Record) -> None:
        first = self._columns = columns if self._columns is None else self._columns
        if columns == first:
            return
        if len(columns) <= len(first):
            name, poorer = next(name for name in first if name not in columns), record
            cause = f"no {name}, though the first response has it"
        else:
            name, poorer = next(name for name in columns if name not in first), self._first
            cause = f"has {name}, though the first response does not"
        which = f"{poorer[0].rpartition(': ')[2]}, with {keys_of(poorer[2])}"
        raise ValueError(f"{cause}. If {which}, is a summary or a failed rollout, remove it")

    def chunk(self, rows: list[dict[str, Any]], places: list[str]) -> Chunk:
        cells = {term: [row.get(term) for row in rows] for term in self.keys}
        self._check_found({*map(name_of, cells)})
        # A column of nulls is no term of a sum.
        used = [t for t in cells if "+" not in t or any(cell is not None for cell in cells[t])]
        if "reward" not in self._resolver.renames:
            self._check_sum([self.keys[t] for t in used if t.startswith("reward+")], places[0])
        columns = build_columns(cells, self.keys, places.__getitem__, self._resolver.naming)
        names = [name for name in map(name_of, cells) if name != "mask" or {*PER_TOKEN} & {*cells}]
        keys = {n: "+".join(self.keys[t] for t in used if name_of(t) == n) for n in names}
        return Chunk(len(rows), columns, places.__getitem__, keys, self.settings)

    def _check_found(self, found: Collection[str]) -> None:
        place, among = self._first[0], f"among {keys_of(self._first[2])}"
        for name, key in self._resolver.renames.items():
            if key and name in COLUMNS and name in self._resolver.wanted and name not in found:
                raise RolloutError(f"{place}: no key {key!r}, given for {name}, {among}")
        lacking = [name for name in self._needed if name not in found]
        if lacking or not {*found} & {*COLUMNS} - {"step", "mask"}:
            advice = f"name it with {self._resolver.naming([*lacking, 'reward'][0], 'KEY')}"
            raise RolloutError(f"{place}: no {[*lacking, 'rollout'][0]} column {among}; {advice}")

    def _check_sum(self, keys: list[str], place: str) -> None:
        advice = f"choose with {self._resolver.naming('reward', 'A+B')}"
        for key in self._text_keys.intersection(keys):
            raise RolloutError(f"{place} or later: {key!r} has both numbers and text; {advice}")
        if len(keys) > 1:
            warnings.warn(
                "TRL's dumps do not say which columns are rewards, or their weights: the reward is "
                f"taken as the sum {'+'.join(keys)!r}; {advice}",
                stacklevel=1,
            )


def pick(row: dict[str, Any], plan: Plan, named: Collection[str]) -> dict[str, Any]:
    """Only a nested key that the user named must be there: a failed rollout lacks a dump's."""
    return {t: row[p[0]] if len(p) == 1 else _dig(row, p, t, named) for t, p in plan.items()}


def _dig(cell: Any, path: tuple[str, ...], term: str, named: Collection[str]) -> Any:
    if cell is None or not path:
        return cell
    if isinstance(cell, list) and not path[0].removeprefix("-").isdecimal():
        return [_dig(item, path, term, named) for item in cell]
    try:
        key = int(path[0]) if isinstance(cell, list) else path[0]
        return _dig(cell[key], path[1:], term, named)
    except (LookupError, TypeError):
        if name_of(term) not in COLUMNS or name_of(term) not in named:
            return None
        among = f"among {keys_of(cell)}" if isinstance(cell, dict) else f"in {reprlib.repr(cell)}"
        raise ValueError(f"no key {path[0]!r}, for {name_of(term)}, {among}") from None


def keys_of(row: dict[str, Any]) -> str:
    shown = ", ".join(map(reprlib.repr, list(row)[:12]))
    return f"the keys {shown}{', ...' if len(row) > 12 else ''}" if row else "no keys"
