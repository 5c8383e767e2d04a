"""Gathers parsed JSON records into chunks."""

from __future__ import annotations

import reprlib
from collections.abc import Iterator
from typing import Any, TextIO

from rlhf_kernels._rollouts.cells import build_column, to_number
from rlhf_kernels._rollouts.chunk import Chunk, RolloutError
from rlhf_kernels._rollouts.json_text import records
from rlhf_kernels._rollouts.names import COLUMNS, PER_TOKEN, Plan, Resolver, plain
from rlhf_kernels._rollouts.texts import conversation

# Small enough that a chunk's Python floats are still in the cache when they are packed.
CHUNK_CHARACTERS = 2**18

_SETTINGS = {plain(name): name for name in ("beta", "kl_target", "beta_update_factor")}
_LISTED = {plain(name) for name in COLUMNS}
_MAX_PLANS = 1024


def json_chunks(text: TextIO, name: str, resolver: Resolver) -> Iterator[Chunk]:
    planner = _Planner(resolver)
    rows: list[dict[str, Any]] = []
    places: list[str] = []
    settings: dict[str, float] = {}
    held = 0
    for place, length, record in records(text, name):
        if planner.is_job(record):
            _read_settings(record, place, settings)
            responses = _job_responses(record, place, resolver)
        else:
            responses = [(place, record)]
        for place, row in responses:
            rows.append(planner.align(row, place))
            places.append(place)
        held += length
        if held >= CHUNK_CHARACTERS and rows:
            yield planner.chunk(rows, places, settings)
            rows, places, held = [], [], 0
    if rows:
        yield planner.chunk(rows, places, settings)


class _Planner:
    """Holds every row to the columns of the first, however each spells its keys."""

    def __init__(self, resolver: Resolver) -> None:
        self._resolver = resolver
        self._first: Plan = {}
        self._plans: dict[tuple[str, ...], Plan] = {}
        self._is_job: bool | None = None

    def is_job(self, record: dict[str, Any]) -> bool:
        """Whether the file holds KL shaping's arguments, as its first record tells."""
        if self._is_job is None:
            cells = {plain(key): cell for key, cell in record.items()}
            renames = self._resolver.renames
            policy = cells.get(plain(renames.get("log_probs_policy", "log_probs_policy")))
            if isinstance(policy, list) and policy:
                self._is_job = isinstance(policy[0], list)
            else:
                # Beside a single reward, a list of rewards is only its parts.
                single = {plain(renames.get("reward", "reward")), "score"} - {"rewards"}
                self._is_job = isinstance(cells.get("rewards"), list) and single.isdisjoint(cells)
        return self._is_job

    def align(self, row: dict[str, Any], place: str) -> dict[str, Any]:
        """Return the row under the first row's keys."""
        if None in row.values():
            unused = self._resolver.may_be_unused
            row = {key: cell for key, cell in row.items() if cell is not None or not unused(key)}
        keys = tuple(row)
        plan = self._plans.get(keys)
        if plan is None:
            if len(self._plans) >= _MAX_PLANS:
                self._plans.clear()
            plan = self._plans[keys] = self._plan(row, place)
        if plan is self._first:
            return row
        return {
            ours: row[theirs]
            for name, first_keys in self._first.items()
            if name in COLUMNS
            for ours, theirs in zip(first_keys, plan[name], strict=True)
        }

    def _plan(self, row: dict[str, Any], place: str) -> Plan:
        numeric = {key for key, cell in row.items() if isinstance(cell, (int, float, type(None)))}
        try:
            plan = self._resolver.plan(list(row), numeric)
        except ValueError as error:
            raise RolloutError(f"{place}: {error}") from None
        if not self._first:
            self._first = plan
        for name in COLUMNS:
            here, first = len(plan.get(name, ())), len(self._first.get(name, ()))
            if here < first:
                raise RolloutError(f"{place}: no {name}, though the first response has it")
            if here > first:
                raise RolloutError(f"{place}: has {name}, though the first response does not")
        return self._first if plan == self._first else plan

    def chunk(
        self, rows: list[dict[str, Any]], places: list[str], settings: dict[str, float]
    ) -> Chunk:
        plan, place = self._first, places.__getitem__
        columns = {
            name: build_column(name, plan, lambda key: [row[key] for row in rows], place)
            for name in plan
        }
        return Chunk(len(rows), columns, place, settings)


def _job_responses(
    record: dict[str, Any], place: str, resolver: Resolver
) -> list[tuple[str, dict[str, Any]]]:
    """Turn KL shaping's arguments, one list each, into one row a response."""
    used = {"rewards", *_LISTED, *map(plain, resolver.renames.values())}
    must_be_lists = {"rewards", "reward", "response", *map(plain, PER_TOKEN)}
    cells = {key: cell for key, cell in record.items() if plain(key) in used and cell is not None}
    prompt = plain(resolver.renames.get("prompt", "prompt"))
    lists = {
        key: cell
        for key, cell in cells.items()
        # The messages of one prompt are shared by all of its responses.
        if isinstance(cell, list) and not (plain(key) == prompt and conversation(cell))
    }
    for key in cells:
        if key not in lists and plain(key) in must_be_lists:
            came = reprlib.repr(cells[key])
            raise RolloutError(f"{place}: {key!r} must have one entry a response, got {came}")
    if not lists:
        raise RolloutError(f"{place}: expected KL shaping's arguments, as in the first record")
    first, count = next((key, len(cell)) for key, cell in lists.items())
    for key, cell in lists.items():
        if len(cell) != count:
            raise RolloutError(
                f"{place}: {first!r} has {count} responses but {key!r} has {len(cell)}"
            )
    has_reward = "reward" in map(plain, cells) or "reward" in resolver.renames
    names = {key: "reward" if plain(key) == "rewards" and not has_reward else key for key in cells}
    if len(set(names.values())) < len(names):
        raise RolloutError(f"{place}: two keys could be rewards")
    return [
        (
            f"{place}, response {index}",
            {names[key]: cell[index] if key in lists else cell for key, cell in cells.items()},
        )
        for index in range(count)
    ]


def _read_settings(record: dict[str, Any], place: str, settings: dict[str, float]) -> None:
    for key, cell in record.items():
        name = _SETTINGS.get(plain(key))
        if name is None or cell is None:
            continue
        try:
            value = to_number(cell)
        except ValueError as error:
            raise RolloutError(f"{place}: {name} {error}") from None
        if name in settings and settings[name] != value:
            raise RolloutError(f"{place}: {name} is {value}, but was {settings[name]} before")
        settings[name] = value
