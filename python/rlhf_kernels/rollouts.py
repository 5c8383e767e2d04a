"""Rollouts from a file."""

from __future__ import annotations

import os
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from rlhf_kernels._ragged.ragged import Ragged
from rlhf_kernels._rollouts.columns import COLUMNS, Resolver, check_renames, plain
from rlhf_kernels._rollouts.groups import NO_GROUP, Groups
from rlhf_kernels._rollouts.stream import display_name, read_chunks
from rlhf_kernels._torch.opaque import opaque


@opaque
def read_rollouts(
    path: str | os.PathLike[str], *, columns: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """Read a file of rollouts, ours or a trainer's dump, into a dict of columns.

    Args:
        path: JSON Lines, JSON, CSV, TSV or Parquet, also gzipped. The content decides, not the
            name, and "-" is standard input.
        columns: Our name for a column, then the file's, as in `{"reward": "info.score"}`.

    Returns:
        Those of these columns that the file has: `reward` (float64, NaN where missing), `step`
        (int64), `prompt_id`, `prompt`, `response` and `ground_truth` (lists of strings, None where
        missing), and `log_probs_policy`, `log_probs_reference`, `log_probs_updated` and `values`
        (each a `Ragged`). With a label or a prompt there is also `group` (int64), the groups that
        the commands use. A response with neither has a negative number of its own. Where a dump's
        own labels would give other groups, `prompt_id` holds these numbers too.

    Raises:
        ValueError: The file is broken or ambiguous. The message has the file, row and cause.
    """
    renames, wanted = {} if columns is None else columns, (*COLUMNS, "data_source")
    if not (isinstance(renames, Mapping) and all(isinstance(x, str) for x in renames.values())):
        raise TypeError(f"columns must be a mapping of strings, got {reprlib.repr(columns)}")
    check_renames(renames, wanted)
    location, resolver = os.fsdecode(path), Resolver(renames, wanted)
    chunks = list(read_chunks(location, resolver))
    names = [name for name in COLUMNS if name in chunks[-1].columns]
    result = {name: _join([chunk.get(name) for chunk in chunks]) for name in names}
    groups = Groups(resolver)
    list(groups.of_file(chunks, display_name(location)))
    numbers, key = groups.or_alone(), chunks[-1].keys.get("prompt_id", "")
    steps = np.zeros(len(numbers)) if "step" not in result else result["step"]
    if plain(key) == "promptid" or (key and _match(steps, groups.labels, numbers)):
        result["prompt_id"] = groups.labels
    elif key or groups.basis == "row":
        result["prompt_id"] = list(map(str, numbers.tolist()))
    return result | {"group": numbers} if groups.numbers.max() > NO_GROUP else result


def _match(steps: Any, labels: list[str | None], numbers: Any) -> bool:
    """Whether grouping a step's responses by their labels gives the groups of these numbers."""
    rows = zip(steps.tolist(), labels, numbers.tolist(), strict=True)
    pairs = {((step, label), number) for step, label, number in rows if label is not None}
    return len(pairs) == len(dict(pairs)) == len({number for _, number in pairs})


def _join(parts: list[Any]) -> Any:
    if isinstance(parts[0], list):
        return [cell for part in parts for cell in part]
    return Ragged.concat(parts) if isinstance(parts[0], Ragged) else np.concatenate(parts)
