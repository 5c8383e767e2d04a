"""Python values, as a parser gives them, to the checked arrays and strings of a chunk's columns."""

from __future__ import annotations

import contextlib
import itertools
import math
import reprlib
import struct
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np

from rlhf_kernels._ragged.ragged import Ragged
from rlhf_kernels._rollouts import texts
from rlhf_kernels._rollouts.chunk import Naming, Place, RolloutError
from rlhf_kernels._rollouts.columns import PER_TOKEN, name_of, plain
from rlhf_kernels._rollouts.json_file import try_loads


def build_columns(
    cells: dict[str, list[Any]], keys: dict[str, str], place: Place, naming: Naming
) -> dict[str, Any]:
    def converted(name: str, convert: Callable[[Any], Any]) -> dict[str, list[Any]]:
        terms: dict[str, list[Any]] = {term: [] for term in cells if name_of(term) == name}
        for term, done in terms.items():
            try:
                done.extend(map(convert, cells[term]))
            except ValueError as error:
                other = f"; it is read from {keys[term]!r}, unless you pass {naming(name, 'KEY')}"
                advice = "" if plain(keys[term]).startswith(plain(name)) else other
                raise RolloutError(f"{place(len(done))}: {name} {error}{advice}") from None
        return terms

    columns: dict[str, Any] = {}
    for name in dict.fromkeys(name for name in map(name_of, cells) if name != "mask"):
        convert = _tokens if name in PER_TOKEN else _CONVERTERS.get(name, _figure)
        terms = list(converted(name, convert).values())
        if convert in (_reward, _figure):
            # A reward function may pass on a response; the reward is missing only if all do.
            parts = np.array(terms)
            columns[name] = np.where(np.isnan(parts).all(0), np.nan, np.nansum(parts, 0))
        elif len(terms) > 1:
            columns[name] = ["/".join(map(str, labels)) for labels in zip(*terms, strict=True)]
        else:
            finish = _ragged if name in PER_TOKEN else np.array if name == "step" else list
            columns[name] = finish(terms[0])
    if not (tokens := {name: columns[name] for name in columns if name in PER_TOKEN}):
        return columns
    lengths, masks = next(iter(tokens.values())).lengths, {}
    for term, rows in converted("mask", lambda x: x if x is None else _tokens(x)).items():
        pairs = zip(rows, lengths, strict=True)
        masks[keys[term]] = _ragged([np.ones(n) if row is None else row for row, n in pairs])
    return columns | _masked(tokens, masks, place, naming)


def _masked(
    columns: dict[str, Ragged], masks: dict[str, Ragged], place: Place, naming: Naming
) -> dict[str, Ragged]:
    for (name, rows), (other, others) in itertools.pairwise([*columns.items(), *masks.items()]):
        for row in np.flatnonzero(rows.lengths != others.lengths)[:1]:
            advice = f"; {naming('mask', '')} reads no mask" if other in masks else ""
            raise RolloutError(
                f"{place(row)}: {name} has {rows.lengths[row]} tokens but {other} has "
                f"{others.lengths[row]}{advice}"
            )

    def check(name: str, rows: Ragged, good: Any, expected: str, advice: str = "") -> None:
        if not good.all():
            at = int(good.argmin())
            row = int(np.searchsorted(rows.offsets, at, side="right")) - 1
            came = "null or NaN" if np.isnan(rows.values[at]) else rows.values[at]
            token = f"{name}[{at - rows.offsets[row]}]"
            raise RolloutError(f"{place(row)}: {token} must be {expected}, got {came}{advice}")

    for name, mask in masks.items():
        check(name, mask, (mask.values == 0) | (mask.values == 1), "0 or 1")
    if masks:
        keep = np.all([mask.values for mask in masks.values()], axis=0)
        offsets = np.concatenate([[0], np.cumsum(keep)])[mask.offsets]
        columns = {name: Ragged(rows.values[keep], offsets) for name, rows in columns.items()}
    for name, rows in columns.items():
        check(name, rows, np.isfinite(rows.values), "finite")
        if name != "values":  # rounding may leave a log-prob a little above 0
            advice = f"; if that is padding, name its mask with {naming('mask', 'KEY')}"
            check(name, rows, rows.values < 1e-3, "at most 0", advice)
    return columns


def to_number(cell: Any, subject: str = "") -> float:
    """A number, also one written as a string. Null and the empty string are NaN."""
    if cell is None or (isinstance(cell, str) and not cell.strip()):
        return math.nan
    # float() would read "1_0" as 10.
    if isinstance(cell, (int, float, Decimal)) or (isinstance(cell, str) and "_" not in cell):
        with contextlib.suppress(ValueError, OverflowError):
            return float(cell)
    cause = f"{subject}must be a number, got {reprlib.repr(cell)}"
    if isinstance(cell, dict | list):
        cause += "; name a dotted path, or save a table of columns by records"
    raise ValueError(cause)


def _reward(cell: Any) -> float:
    if isinstance(cell, dict):
        with contextlib.suppress(LookupError, TypeError):  # verifiers' named and weighted rewards
            scores = [part["score"] * part["weight"] for part in cell.values() if part is not None]
            cell = sum(scores) if scores else None
    reward = cell if type(cell) is float else to_number(cell)
    if math.isinf(reward):
        raise ValueError(f"must be finite, got {reward}")
    return reward


def _figure(cell: Any) -> float:
    """What was only logged never stops a run from being read. A list stands for its mean."""
    if isinstance(cell, str):
        cell = {"true": 1, "false": 0}.get(cell.lower(), cell)
    with contextlib.suppress(ValueError):
        return float(_tokens(cell).mean()) if isinstance(cell, list) and cell else _reward(cell)
    return math.nan


def _step(cell: Any) -> int:
    step = to_number(cell)
    if not (step.is_integer() and abs(step) < 2**53):
        raise ValueError(f"must be a whole number below 2**53, got {reprlib.repr(cell)}")
    return int(step)


def _tokens(cell: Any) -> Any:
    if isinstance(cell, str):  # a list that went through a spreadsheet
        cell = cell if (parsed := try_loads(cell.encode())) is None else parsed
    if isinstance(cell, np.ndarray):
        return cell
    if not isinstance(cell, list):
        raise ValueError(f"must be a list of numbers, got {reprlib.repr(cell)}")
    try:
        return np.frombuffer(struct.pack(f"{len(cell)}d", *cell))  # several times NumPy's speed
    except (struct.error, OverflowError):
        return np.array([to_number(token, f"at token {at} ") for at, token in enumerate(cell)])


def _ragged(rows: list[Any]) -> Ragged:
    return Ragged.from_lengths(np.concatenate(rows), list(map(len, rows)))


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "step": _step,
    "reward": _reward,
    "prompt": texts.prompt,
    "response": texts.response,
    "ground_truth": texts.text,
    **dict.fromkeys(("prompt_id", "data_source", "by", "row"), texts.label),
}
