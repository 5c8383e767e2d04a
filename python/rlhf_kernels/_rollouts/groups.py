"""Which responses form a group. A file's labels are checked against its prompts and references."""

from __future__ import annotations

import re
import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._rollouts.chunk import Chunk, Naming, RolloutError
from rlhf_kernels._rollouts.columns import plain

GROUPING = ("step", "prompt_id", "prompt", "ground_truth", "data_source")
NO_GROUP = -1

Codes = NDArray[np.int64]

# What a file can state its groups by, from the best to the worst.
_BASES = ("prompt_id", "row", "prompt")
_VERL_UID = re.compile(r"(?P<prompt>(?P<uuid>[0-9a-f-]{36})|.*)_(\d{1,9})_(\d{1,9})", re.ASCII)


class _Kind(NamedTuple):
    """All that bears on a response's group. Texts are kept as their hashes."""

    scope: Hashable
    label: str | None
    row: str | None
    prompt: int | None
    reference: int | None
    data_source: str | None


class Groups:
    """The responses to one prompt in one step of one file. A `trusted` label always holds."""

    def __init__(self, trusted: bool, naming: Naming) -> None:
        self._trusted, self._naming = trusted, naming
        self.labels: list[str | None] = []  # one for each response
        # One array for each file.
        self._numbers: list[Codes] = [np.zeros(0, np.int64)]
        self._stand_ins: list[Codes] = [np.zeros(0, np.int64)]
        self._group_count = 0
        # In words, what the last file's groups are by.
        self.basis = ""

    @property
    def numbers(self) -> Codes:
        """Each response's group, or NO_GROUP."""
        return np.concatenate(self._numbers)

    @property
    def stand_ins(self) -> Codes:
        """The response that stands for each: itself, or in verl its session's last output."""
        return np.concatenate(self._stand_ins)

    def counted(self, values: Any) -> Any:
        """With NaN for each response that another stands for."""
        return np.where(self.stand_ins == np.arange(len(self.labels)), values, np.nan)

    def or_alone(self) -> Codes:
        """With a number of its own for each response that has no group."""
        numbers = self.numbers
        return np.where(numbers == NO_GROUP, -1 - np.arange(len(numbers)), numbers)

    def of_file(self, chunks: Iterable[Chunk], name: str) -> Iterator[Chunk]:
        """Pass the chunks on. Their groups are settled after the last."""
        seen: dict[tuple[Any, ...], int] = {}
        rows: list[int] = []
        grouped: list[bool] = []
        for chunk in chunks:
            scopes = zip(np.asarray(chunk.get("step")).tolist(), chunk.get("by"), strict=True)
            hashes = ([t and hash(t) for t in chunk.get(c)] for c in ("prompt", "ground_truth"))
            cells = chunk.get("prompt_id"), chunk.get("row"), *hashes, chunk.get("data_source")
            rows += [seen.setdefault(kind, len(seen)) for kind in zip(scopes, *cells, strict=True)]
            grouped += has_group(chunk)
            yield chunk
        if not rows:
            return
        kinds, of_row = [_Kind(*kind) for kind in seen], np.array(rows)
        _, first_rows, counts = np.unique(of_row, return_index=True, return_counts=True)
        keys = [chunk.keys[c] for c in _BASES if c in chunk.keys]
        self.basis = key = keys[0] if keys else ""
        lasts = _join_sessions(kinds, counts) if plain(key) == "uid" else {}
        stand_ins = np.arange(len(rows))
        stand_ins[first_rows[list(lasts)]] = first_rows[list(lasts.values())]
        self._stand_ins.append(len(self.labels) + stand_ins)
        self.labels += [kinds[row].label for row in rows]

        numbers = np.full(len(kinds), NO_GROUP)
        if known := [at for at, row in enumerate(first_rows.tolist()) if grouped[row]]:
            found = self._settle([kinds[at] for at in known], counts[known], name)
            numbers[known] = self._group_count + found
            self._group_count += int(found.max()) + 1
        self._numbers.append(numbers[of_row])

    def _settle(self, kinds: list[_Kind], counts: Codes, name: str) -> Codes:
        """Compare the groups that the file states with the questions that were asked."""

        def sizes(groups: Codes) -> Any:
            return np.bincount(groups, counts)[groups]

        def take(groups: Codes, basis: str, cause: str) -> Codes:
            advice = f"choose with {self._naming('prompt_id', 'KEY' if groups is stated else key)}"
            warnings.warn(f"{name}: {cause}: grouped by {basis}; or {advice}", stacklevel=1)
            self.basis = basis
            return groups

        key = self.basis
        stated = _codes((k.scope, k.label, k.label is None and (k.row, k.prompt)) for k in kinds)
        _, labels, rows, *texts = zip(*kinds, strict=True)
        prompts, *others = (_filled(cells, stated) for cells in texts)
        asked = _codes(zip((k.scope for k in kinds), rows, prompts, *others, strict=True))
        both = _codes(zip(stated.tolist(), asked.tolist(), strict=True))
        mixed, crossed = _varies(asked, within=stated), _varies(stated, within=asked)
        is_even = any(prompts) and np.ptp(sizes(asked)) == 0
        if not mixed.any():
            if sizes(stated).max() > 1 or crossed.mean() <= 0.5 or not any(prompts):
                return stated
            cause = f"each response has its own {key}, though prompts repeat"
            # Such a key is as often a response's own as its prompt's.
            is_a_guess = plain(key) in ("id", "uid") and not self._trusted
            if is_a_guess and (is_even or len(set(prompts)) > 1):
                return take(asked, "prompt and reference", cause)
            return take(stated, key, cause)
        parts = zip(("prompt", "reference", "data set"), (prompts, *others), strict=True)
        differing = [part for part, cells in parts if _varies(_codes(cells), within=stated).any()]
        cause = f"one {key} has several {'s and '.join(differing)}s"
        if self._trusted:
            return take(stated, key, cause)
        cuts_across = any(labels) and crossed[mixed].mean() > 0.5
        if cuts_across and is_even:
            return take(asked, "prompt and reference", f"{key} cuts across the prompts")
        # Prompts that differ each time, under one reference, may be the turns of one rollout.
        if cuts_across or (differing == ["prompt"] and np.mean(sizes(both)[mixed] == 1) > 0.5):
            raise RolloutError(
                f"{name}: {cause}, and the groups are unclear; say what they are by with "
                f"{self._naming('prompt_id', key)}, or name the key prompt or, to join keys, A+B"
            )
        return take(both, " and ".join([key, *differing]), cause)


def has_group(chunk: Chunk) -> list[bool]:
    """For each response, whether it has a label, a row of lists or a prompt to be grouped by."""
    cells = zip(*map(chunk.get, _BASES), strict=True)
    return [bases != (None, None, None) for bases in cells]


def _codes(items: Iterable[Hashable]) -> Codes:
    """Numbered by first appearance."""
    codes: dict[Hashable, int] = {}
    return np.array([codes.setdefault(item, len(codes)) for item in items], np.int64)


def _varies(codes: Codes, within: Codes) -> NDArray[np.bool_]:
    """For each entry, whether its group has more than one code."""
    last = np.empty(len(codes), np.int64)
    last[within] = codes
    return np.isin(within, within[codes != last[within]])


def _filled(cells: tuple[Any, ...], groups: Codes) -> list[Any]:
    """What is missing disagrees with nothing: it takes a value from its group."""
    pairs = list(zip(groups.tolist(), cells, strict=True))
    known = {group: cell for group, cell in pairs if cell}
    return [cell or known.get(group) for group, cell in pairs]


def _join_sessions(kinds: list[_Kind], counts: Codes) -> dict[int, int]:
    """Label verl's <prompt>_<session>_<output> by <prompt>. Returns each session's last output."""
    families: defaultdict[Any, list[tuple[str, int, int]]] = defaultdict(list)
    for at, kind in enumerate(kinds):
        if uid := _VERL_UID.fullmatch(kind.label or ""):
            families[kind.scope, uid["prompt"], bool(uid["uuid"])].append((uid[3], int(uid[4]), at))
    lasts: dict[int, int] = {}
    for (_, label, is_uuid), outputs in families.items():
        last = {session: at for session, _, at in sorted(outputs)}
        is_once = len({one[:2] for one in outputs}) == sum(counts[at] for *_, at in outputs)
        # A session's prompt grows with each output. But any other id may end in two numbers too.
        openers = [at for _, output, at in outputs if output == 0 and len(last) > 1]
        questions = {kinds[at][3:] for at in openers or [at for *_, at in outputs]}
        if is_uuid or (is_once and len(questions) == 1):
            first = kinds[min(outputs)[2]]._replace(label=label)
            for session, _, at in outputs:
                kinds[at] = first
                lasts |= {at: last[session]} if is_once else {}
    return lasts
