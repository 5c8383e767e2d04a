"""Tells a log from a file of rollouts, and gathers its records into one chunk."""

from __future__ import annotations

import functools
import io
import itertools
import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlhf_kernels._logs.console import console_records, is_console
from rlhf_kernels._rollouts.cells import build_columns
from rlhf_kernels._rollouts.chunk import Chunk, Record, RolloutError
from rlhf_kernels._rollouts.columns import NAMES, PER_TOKEN, Plan, Resolver, name_of
from rlhf_kernels._rollouts.lists import holds_lists
from rlhf_kernels._rollouts.rows import keys_of, pick
from rlhf_kernels._rollouts.stream import ROLLOUTS, Stages

_VERL = """reward=critic/score/mean length=response_length/mean
    entropy=actor/entropy|actor/entropy_loss kl=actor/kl_loss|actor/reward_kl_penalty|critic/kl"""
_TRL = """length=completions/mean_length
    correct=rewards/accuracy_reward/mean|rewards/accuracy_reward"""
NAMES_WITH_LOGS = {**NAMES, "": f"{NAMES['']} {_VERL} {_TRL} correct=accuracy step=_step"}

# verl has a key for each validation set. Their mean is the accuracy.
_VALIDATION = re.compile(r"val-core/.+/mean@\d+|val/test_score/.+")
_MEAN_VALIDATION = "mean of the validation sets"
_PERCENT = re.compile(r"%|percent|pct", re.I)
_OF_A_RESPONSE = {"prompt_id", "prompt", "response", "ground_truth", *PER_TOKEN}
_MAX_PLANS = 64


@dataclass
class Log(Chunk):
    """A whole file whose rows have a step, but nothing of a response."""


def _parse(text: io.TextIOWrapper, head: str, name: str, resolver: Resolver) -> Iterator[Record]:
    if is_console(head):
        return console_records(text, name)
    return itertools.chain.from_iterable(map(_unpacked, ROLLOUTS.parse(text, head, name, resolver)))


def _unpacked(record: Record) -> list[Record]:
    place, size, row = record
    if isinstance(history := row.get("log_history"), list):  # TRL's trainer_state.json
        if not all(isinstance(entry, dict) for entry in history):
            raise RolloutError(f"{place}: log_history must be a list of objects")
        return [(f"{place}, entry {at}", 0, entry) for at, entry in enumerate(history, 1)]
    if row.keys() == {"step", "data"} and isinstance(row["data"], dict):  # verl's file logger
        return [(place, size, row["data"] | row)]
    return [record]


def _gather(records: Iterator[Record], names: Resolver, needed: Collection[str]) -> Iterator[Chunk]:
    # A log may begin with the run's settings.
    first = list(itertools.islice(records, 2))
    try:
        rows = [pick(row, names.plan(row, True), ()) for *_, row in first]
    except ValueError:  # the reader of rollouts names the place
        rows = [{}]
    known = {name_of(term) for row in rows for term in row}
    records = itertools.chain(first, records)
    if "step" in known and not known & _OF_A_RESPONSE and not any(map(holds_lists, rows)):
        return iter([_log(records, names)])
    return ROLLOUTS.gather(records, names._replace(names=NAMES), needed)


def _log(records: Iterator[Record], resolver: Resolver) -> Log:
    @functools.lru_cache(_MAX_PLANS)
    def plan_of(header: tuple[str, ...]) -> tuple[Plan, list[str]]:
        plan = resolver.plan(dict.fromkeys(header), False)
        plan = {term: path for term, path in plan.items() if name_of(term) not in _OF_A_RESPONSE}
        is_asked = "correct" in resolver.renames
        return plan, [] if is_asked else list(filter(_VALIDATION.fullmatch, header))

    rows, places = [], []
    keys: dict[str, str] = {}
    widest: dict[str, Any] = {}
    for place, _, record in records:
        try:
            plan, validation = plan_of(tuple(record))
            row = pick(record, plan, resolver.renames)
        except ValueError as error:
            raise RolloutError(f"{place}: {error}") from None
        keys = {term: ".".join(path) for term, path in plan.items()} | keys
        if scores := [record[key] for key in validation if isinstance(record[key], int | float)]:
            row["validation"], keys["validation"] = np.mean(scores), _MEAN_VALIDATION
        widest = max(widest, record, key=len)
        if any(cell is not None for cell in row.values()):
            # A run that diverges logs infinities, which are missing like its NaNs.
            rows.append({t: None if x in (math.inf, -math.inf) else x for t, x in row.items()})
            places.append(place)
    _check_found({*map(name_of, keys)}, resolver, place.rpartition(": ")[0], widest)
    cells = {term: [row.get(term) for row in rows] for term in keys}
    columns = build_columns(cells, keys, places.__getitem__, resolver.naming)
    keys = {name: "+".join(keys[t] for t in keys if name_of(t) == name) for name in columns}
    return _with_accuracy(Log(len(rows), columns, places.__getitem__, keys, {}))


def _check_found(found: set[str], resolver: Resolver, name: str, row: dict[str, Any]) -> None:
    for column, key in resolver.renames.items():
        if key and column not in found:
            raise RolloutError(f"{name}: no key {key!r}, given for {column}, among {keys_of(row)}")
    if not found & {"reward", "correct", "validation", *resolver.renames} - {"step"}:
        raise RolloutError(
            f"{name}: a log of steps, with no reward among {keys_of(row)}; name it with "
            f"{resolver.naming('reward', 'KEY')}, and likewise correct, length, entropy and kl"
        )


def _with_accuracy(log: Log) -> Log:
    """Makes `correct` a share. A validation score that is no share stays a `validation`."""
    columns, keys = log.columns, log.keys
    if "validation" in columns and not (abs(columns["validation"] - 0.5) > 0.5).any():
        columns["correct"], keys["correct"] = columns.pop("validation"), keys.pop("validation")
    if "correct" in columns:
        correct = columns["correct"]
        for row in np.flatnonzero((correct < 0) | (correct > 100))[:1]:
            cause = f"{keys['correct']} is {correct[row]:g}, which is no share or percentage"
            raise RolloutError(f"{log.place(row)}: {cause}")
        if (correct > 1).any() or _PERCENT.search(keys["correct"]):
            columns["correct"], keys["correct"] = correct / 100, f"{keys['correct']} (percent)"
    return log


ROLLOUTS_OR_LOGS = Stages(_parse, _gather)
