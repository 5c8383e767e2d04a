"""Which files of a folder hold rollouts."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

# The first of these that a folder has are read: in a trainer's, the last are mostly settings.
_ENDINGS = ((".jsonl", ".ndjson", ".parquet"), ("trainer_state.json",), (".json", ".csv", ".tsv"))


def expand(paths: Sequence[str], is_output: Callable[[Path], bool]) -> list[str]:
    """Put a folder's rollout files in its place, and drop a file that is named twice."""
    files: dict[str, str] = {}
    for path in paths:
        for file in _inside(path, is_output) if path != "-" and os.path.isdir(path) else [path]:
            files.setdefault(os.path.realpath(file), file)
    return list(files.values())


def _inside(folder: str, is_output: Callable[[Path], bool]) -> list[str]:
    entries = [entry for entry in sorted(Path(folder).iterdir()) if not entry.name.startswith(".")]
    names = {file: file.name.lower().removesuffix(".gz") for file in entries if file.is_file()}
    for endings in _ENDINGS:
        # A log of metrics, and what the commands wrote, have a step and a reward too.
        data = [f for f, n in names.items() if n.endswith(endings) and not n.startswith("metrics")]
        if chosen := {file for file in data if not is_output(file)}:
            break
    others = [repr(entry.name) for entry in entries if entry not in chosen]
    shown = ", ".join(others if len(others) <= 20 else [*others[:20], "..."])
    if not chosen:
        raise ValueError(f"{folder}: no file of rollouts among [{shown}]; name the files")
    if others:
        warnings.warn(f"{folder}: left out {shown}; name one to read it", stacklevel=1)
    return sorted(map(str, chosen))
