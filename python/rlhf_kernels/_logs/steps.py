"""Tells a log from a file of rollouts, and gathers its records into one chunk."""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlhf_kernels._logs.console import console_records, is_console
from rlhf_kernels._rollouts.cells import build_columns, to_number
from rlhf_kernels._rollouts.chunk import Chunk, Record, RolloutError
from rlhf_kernels._rollouts.columns import NAMES, PER_TOKEN, Plan, Resolver, name_of
from rlhf_kernels._rollouts.csv_file import PERCENT
from rlhf_kernels._rollouts.lists import holds_lists
from rlhf_kernels._rollouts.rows import keys_of, pick
from rlhf_kernels._rollouts.stream import ROLLOUTS, Stages

_VERL = """reward=critic/score/mean length=response_length/mean
    entropy=actor/entropy|actor/entropy_loss kl=actor/kl_loss|actor/reward_kl_penalty|critic/kl"""
_TRL = """length=completions/mean_length
    correct=rewards/accuracy_reward/mean|rewards/accuracy_reward
    validation=eval_rewards/accuracy_reward/mean|eval_rewards/accuracy_reward|eval_reward"""
_OTHERS = "correct=accuracy step=_step|train/global_step|training/global_step"
NAMES_WITH_LOGS = {**NAMES, "": f"{NAMES['']} {_VERL} {_TRL} {_OTHERS}"}

# verl has a key for each validation set. Their mean is the accuracy.
_VALIDATION = re.compile(r"val-core/.+/mean@\d+|val/test_score/.+")
_MEAN_VALIDATION = "mean of the validation sets"
_OF_A_RESPONSE = {"prompt_id", "prompt", "response", "ground_truth", *PER_TOKEN}
_MAX_PLANS, _MAX_ROWS_OF_SETTINGS = 64, 10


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


def _gather(
    records: Iterator[Record], resolver: Resolver, needed: Collection[str]
) -> Iterator[Chunk]:
    first: list[Record] = []
    rows: list[dict[str, Any]] = []
    # A log may begin with the run's settings.
    while not any(rows[1:]) and len(first) < _MAX_ROWS_OF_SETTINGS and (one := next(records, None)):
        first.append(one)
        with contextlib.suppress(ValueError):  # the reader of rollouts names the place
            rows.append(pick(one[2], resolver.plan(one[2], True), ()))
    known = {name_of(term) for row in rows for term in row}
    records = itertools.chain(first, records)
    if "step" in known and not known & _OF_A_RESPONSE and not any(map(holds_lists, rows)):
        return iter([_log(records, resolver)])
    wanted = [name for name in resolver.wanted if name != "validation" or name in resolver.renames]
    return ROLLOUTS.gather(records, resolver._replace(names=NAMES, wanted=wanted), needed)


def _log(records: Iterator[Record], resolver: Resolver) -> Log:
    @functools.lru_cache(_MAX_PLANS)
    def plan_of(header: tuple[str, ...]) -> tuple[Plan, list[str]]:
        plan = resolver.plan(dict.fromkeys(header), False)
        plan = {term: path for term, path in plan.items() if name_of(term) not in _OF_A_RESPONSE}
        is_asked = resolver.renames.keys() & {"correct", "validation"}
        return plan, [] if is_asked else list(filter(_VALIDATION.fullmatch, header))

    rows, places, scores = [], [], []
    keys: dict[str, str] = {}
    widest: dict[str, Any] = {}
    for place, _, record in records:
        try:
            plan, sets = plan_of(tuple(record))
            row = {term: x for term, x in pick(record, plan, ()).items() if x is not None}
            score = {key: to_number(record[key], f"{key} ") for key in sets}
        except ValueError as error:
            raise RolloutError(f"{place}: {error}") from None
        keys = {term: ".".join(plan[term]) for term in row} | keys
        widest = max(widest, record, key=len)
        if row:
            # A run that diverges logs infinities, which are missing like its NaNs.
            rows.append({t: None if x in (math.inf, -math.inf) else x for t, x in row.items()})
            places.append(place)
            scores.append({key: x for key, x in score.items() if math.isfinite(x)})
    cells = {term: [row.get(term) for row in rows] for term in keys}
    if any(scores):
        cells["validation"], keys["validation"] = _mean_of_sets(scores), _MEAN_VALIDATION
    _check_found({*map(name_of, keys)}, resolver, place.rpartition(": ")[0], widest)
    columns = build_columns(cells, keys, places.__getitem__, resolver.naming)
    keys = {name: "+".join(keys[t] for t in keys if name_of(t) == name) for name in columns}
    return _with_accuracy(Log(len(rows), columns, places.__getitem__, keys, {}), resolver)


def _mean_of_sets(scores: list[dict[str, float]]) -> list[Any]:
    """Over the sets that are scored most often. One that comes or goes would move the mean."""
    counts = Counter(key for score in scores for key in score)
    most = max(counts.values())
    sets = [key for key in counts if counts[key] == most]
    return [sum(score.get(key, math.nan) for key in sets) / len(sets) for score in scores]


def _check_found(found: set[str], resolver: Resolver, name: str, row: dict[str, Any]) -> None:
    for column, key in {"step": "step", **resolver.renames}.items():
        if key and column not in found:
            raise RolloutError(f"{name}: no row has a value for {key!r}, among {keys_of(row)}")
    if not found & {"reward", "correct", "validation", *resolver.renames} - {"step"}:
        raise RolloutError(
            f"{name}: a log of steps, with no reward among {keys_of(row)}; name it with "
            f"{resolver.naming('reward', 'KEY')}, and likewise correct, length, entropy and kl"
        )


def _is_share(values: Any) -> bool:
    return not (abs(values - 0.5) > 0.5).any()


def _with_accuracy(log: Log, resolver: Resolver) -> Log:
    """Makes `correct` a share. A reward or a validation score is an accuracy only if it is one."""
    columns, keys = log.columns, log.keys
    shares = {x for x in columns.keys() & {"correct", "validation"} if _is_share(columns[x])}
    if keys.get("validation") == _MEAN_VALIDATION and "validation" in shares:
        columns["correct"], keys["correct"] = columns.pop("validation"), keys.pop("validation")
    elif "reward" in keys.get("correct", "") and "correct" not in {*shares, *resolver.renames}:
        del columns["correct"], keys["correct"]
    if "correct" in columns:
        correct = columns["correct"]
        for row in np.flatnonzero((correct < 0) | (correct > 100))[:1]:
            cause = f"{keys['correct']} is {correct[row]:g}, which is no share or percentage"
            raise RolloutError(f"{log.place(row)}: {cause}")
        if (correct > 1).any() or PERCENT.search(keys["correct"]):
            columns["correct"], keys["correct"] = correct / 100, f"{keys['correct']} (percent)"
    return log


ROLLOUTS_OR_LOGS = Stages(_parse, _gather)
