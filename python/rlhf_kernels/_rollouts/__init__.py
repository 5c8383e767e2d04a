"""The reader of rollout files. Only `read_rollouts` is public; the command also uses the chunks."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from rlhf_kernels._arrays.opaque import opaque


@opaque
def read_rollouts(
    path: str | os.PathLike[str], *, columns: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """Read a file of rollouts, ours or a dump of verl or TRL, into a dict of columns.

    Args:
        path: JSON Lines, a JSON array, one JSON object of KL shaping's arguments, or Parquet.
            The content decides, not the name. JSON may be gzipped, and "-" is standard input.
        columns: Our name for a column, then the file's, as in `{"reward": "score"}`.

    Returns:
        Those of these columns that the file has: `reward` (float64, NaN where missing), `step`
        (int64), `prompt_id`, `prompt`, `response` and `ground_truth` (lists of strings, None where
        missing), and `log_probs_policy`, `log_probs_reference`, `log_probs_updated` and `values`
        (each a `Ragged`).

    Raises:
        ValueError: The file is broken or ambiguous. The message has the file, row and cause.
    """
    # Imported here so that a trainer, which reads no files, does not pay for it.
    from rlhf_kernels._rollouts.chunk import join
    from rlhf_kernels._rollouts.stream import read_chunks

    return join(list(read_chunks(path, columns=columns)))
