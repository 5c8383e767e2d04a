"""Records that hold many responses: a group, a table of columns, or KL shaping's arguments."""

from __future__ import annotations

import itertools
import reprlib
from typing import Any

from rlhf_kernels._rollouts.cells import to_number
from rlhf_kernels._rollouts.chunk import Naming
from rlhf_kernels._rollouts.columns import PER_TOKEN, name_of, plain
from rlhf_kernels._rollouts.texts import conversation

_SETTINGS = {plain(name): name for name in ("beta", "kl_target", "beta_update_factor")}


def holds_lists(row: dict[str, Any]) -> bool:
    firsts = {term: cell[0] for term, cell in row.items() if isinstance(cell, list) and cell}
    for name in (name for name in PER_TOKEN if name in firsts):
        return isinstance(firsts[name], list)
    rewards = [cell for term, cell in row.items() if name_of(term) == "reward" and cell is not None]
    return (
        isinstance(rewards[0], list) if rewards else isinstance(firsts.get("response"), str | list)
    )


def spread(
    row: dict[str, Any], keys: dict[str, str], number: int, naming: Naming
) -> list[dict[str, Any]]:
    """One row per response. What is not a list with an entry for each is shared by them all."""
    key = keys.get("reward", "rewards")
    if_one = "if the row is one response, name its reward, as in "
    if_one += naming("reward", f"{key}.0+{key}.1")
    lists = {term: cell for term, cell in row.items() if _is_listed(term, cell)}
    if "ground_truth" in lists and "prompt" in row.keys() - lists.keys():
        options = lists.pop("ground_truth")  # alternatives, unless it is one answer repeated
        row["ground_truth"] = options[0] if len({*map(str, options)}) == 1 else options
    for term in (term for term, cell in row.items() if term not in lists and cell is not None):
        if name_of(term) in ("reward", "response", *PER_TOKEN):
            came = f"got {reprlib.repr(row[term])}; {if_one}"
            raise ValueError(f"{keys[term]!r} must have one entry per response, {came}")
    for (term, cell), (other, others) in itertools.pairwise(lists.items()):
        if len(cell) != len(others):
            but = f"but {keys[other]!r} has {len(others)}; {if_one}"
            raise ValueError(f"{keys[term]!r} has {len(cell)} responses {but}")
    is_plural = any(plain(keys[term]) in ("responses", "completions", "scores") for term in lists)
    is_shared = {"prompt", "ground_truth"} & row.keys() - lists.keys()
    if (is_plural or is_shared) and not {"prompt", "prompt_id"} & lists.keys():
        row["row"], keys["row"] = number, "row"
    entries = zip(*lists.values(), strict=True) if lists else [()]
    return [row | dict(zip(lists, cells, strict=True)) for cells in entries]


def _is_listed(term: str, cell: Any) -> bool:
    turns = conversation(cell) if term in ("prompt", "response") else None
    is_one = turns and (term == "prompt" or any(turn["role"] != "assistant" for turn in turns))
    return isinstance(cell, list) and not is_one


def read_settings(record: dict[str, Any], settings: dict[str, float]) -> None:
    for key, cell in record.items():
        if (name := _SETTINGS.get(plain(key))) and cell not in (None, ""):
            before = settings.setdefault(name, value := to_number(cell, f"{name} "))
            if before != value:
                raise ValueError(f"{name} is {value}, but was {before} before")
