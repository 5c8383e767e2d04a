"""Which files of a folder hold rollouts."""

from __future__ import annotations

import gzip
import os
import re
import warnings
import zlib
from collections.abc import Sequence
from pathlib import Path

_SUFFIXES = (".jsonl", ".jsonl.gz", ".ndjson", ".parquet")
# In a trainer's folder these are mostly settings, state and logs, so they are read only if
# there is nothing else.
_DOUBTFUL = (".json", ".json.gz", ".csv", ".csv.gz", ".tsv", ".tsv.gz")
_ADVANTAGES = re.compile(rb'{"index": 0, .*"reward": [^,]+, "advantage": [^,]+}\s*')
_NAMES_SHOWN = 5


def expand(paths: Sequence[str]) -> list[str]:
    """Put a folder's rollout files in its place, and drop a file that is named twice."""
    files: dict[str, str] = {}
    for path in paths:
        for file in _inside(path) if path != "-" and os.path.isdir(path) else [path]:
            files.setdefault(os.path.realpath(file), file)
    return list(files.values())


def _inside(folder: str) -> list[str]:
    data = [file for file in sorted(Path(folder).iterdir()) if _is_data(file)]
    candidates = [file for file in data if _is_rollouts(file)]
    sure = [file for file in candidates if file.name.lower().endswith(_SUFFIXES)]
    chosen = {file: str(file) for file in sure or candidates}
    if not chosen:
        raise ValueError(f"{folder}: the folder has no file of rollouts; name the files")
    if others := [repr(file.name) for file in data if file not in chosen]:
        shown = ", ".join(others[:_NAMES_SHOWN]) + ", ..." * (len(others) > _NAMES_SHOWN)
        warnings.warn(f"{folder}: left out {shown}; name a file to read it", stacklevel=1)
    return list(chosen.values())


def _is_data(file: Path) -> bool:
    name = file.name.lower()
    return name.endswith(_SUFFIXES + _DOUBTFUL) and not name.startswith(".") and file.is_file()


def _is_rollouts(file: Path) -> bool:
    """A log of metrics, and what `advantages` wrote, have a step and a reward too."""
    name = file.name.lower()
    if name.startswith("metrics"):
        return False
    opener = gzip.open if name.endswith(".gz") else open
    try:
        with opener(file, "rb") as stream:
            return not _ADVANTAGES.fullmatch(stream.readline(2**16))
    except (OSError, EOFError, zlib.error):  # the reader will say what is wrong with it
        return True
