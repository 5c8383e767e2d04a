"""How every command reads: with a progress bar, and with an account of what it took."""

from __future__ import annotations

import argparse
import contextlib
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from rlhf_kernels._analysis.survey import FIGURES
from rlhf_kernels._analysis.words import counted
from rlhf_kernels._rollouts.columns import COLUMNS, NAMES, Resolver, check_renames
from rlhf_kernels._rollouts.groups import NO_GROUP
from rlhf_kernels._rollouts.reading import Reading
from rlhf_kernels._rollouts.stream import file_size

_BAR_DELAY = 0.5  # seconds, so that quick work shows none


@contextlib.contextmanager
def read(
    flags: argparse.Namespace,
    files: Sequence[str],
    wanted: Collection[str],
    asked: dict[str, str] | None = None,
    names: Mapping[str, str] = NAMES,
    **options: Any,
) -> Iterator[Reading]:
    """`asked` has the keys that flags other than --column ask for."""
    renames, asked = dict(flags.column), asked or {}
    for name, key in flags.column:
        if renames[name] != key:
            raise ValueError(f"--column gives {name} twice, as {key!r} and {renames[name]!r}")
    check_renames(renames, (*COLUMNS, "data_source", *FIGURES))
    resolver = Resolver(
        renames | asked, [*dict.fromkeys(wanted), *asked], "--column {}={}".format, names
    )

    def advance(done: float, responses: int) -> None:
        bar.set_description_str(f"{responses:,} responses", refresh=False)
        bar.update(done - bar.n)

    sizes, hidden = list(map(file_size, files)), not (sys.stderr and sys.stderr.isatty())
    layout = "{l_bar}{bar}| {elapsed}<{remaining}" if all(sizes) else "{desc}: {elapsed}"
    bar = tqdm(total=sum(sizes), bar_format=layout, delay=_BAR_DELAY, leave=False, disable=hidden)
    with bar:
        yield Reading(files, resolver, advance, **options)


def account(reading: Reading, is_log: bool = False) -> str:
    """As in "read 8 responses in 2 groups of 4 by uid; columns: prompt_id=uid, reward"."""
    numbers, groups = reading.groups.numbers, "no groups"
    if len(sizes := np.bincount(numbers[numbers != NO_GROUP])):
        span = " to ".join(map(str, dict.fromkeys([sizes.min(), sizes.max()])))
        basis = " or ".join(filter(None, reading.bases))
        groups = f"{counted(len(sizes), 'group')} of {span} by {basis}"
        within = ("step", "by") if reading.is_named("prompt_id") else ("step", "by", "data_source")
        scopes = [key for name, key in reading.keys if name in within]
        if scopes := [*scopes, "file"] if len(reading.files) > 1 else scopes:
            groups += f" within each {' and '.join(scopes)}"
    taken = [(name.split()[0], key) for name, key in reading.keys if key and name != "row"]
    columns = ", ".join(name if name == key else f"{name}={key}" for name, key in taken)
    if is_log:
        return f"read {counted(reading.count, 'row')} of a log; columns: {columns}"
    return f"read {counted(reading.count, 'response')} in {groups}; columns: {columns}"
