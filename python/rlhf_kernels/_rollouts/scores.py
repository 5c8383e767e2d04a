"""A chunk's KL and groups, as the commands and the report need them."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import rlhf_kernels as rk
from rlhf_kernels._rollouts.chunk import Chunk, RolloutError
from rlhf_kernels._rollouts.names import UID
from rlhf_kernels._rollouts.texts import VERL_UID

NO_GROUP = -1

_VERL_PADDING = re.compile(r"pad[0-9a-f]{32}_\d+_0")


def response_kl(chunk: Chunk) -> NDArray[np.float64]:
    """Each response's unrounded KL, bit for bit as `adaptive_kl_penalized_reward` has it on lists.

    The rows go in as lists of float64 arrays, because `sequence_kl` adds those from left to right.
    Any other order can tip a tie in the fourth decimal.
    """
    policy, reference = chunk.columns["log_probs_policy"], chunk.columns["log_probs_reference"]
    kl: NDArray[np.float64] = rk.sequence_kl(_as_list(policy), _as_list(reference))
    for row in np.flatnonzero(~np.isfinite(kl))[:1]:
        raise RolloutError(f"{chunk.place(row)}: the KL overflows float64")
    return kl


def _as_list(rows: rk.Ragged) -> list[NDArray[Any]]:
    values = rows.values.astype(np.float64, copy=False)
    return [values[start:end] for start, end in itertools.pairwise(rows.offsets.tolist())]


def without_padding(chunk: Chunk) -> Chunk:
    """verl fills a batch up with rows that are not responses, and dumps those too."""
    uids = chunk.columns.get(UID, ())
    real = [row for row, uid in enumerate(uids) if not _VERL_PADDING.fullmatch(uid or "")]
    return chunk if len(real) == len(uids) else chunk.select(real)


class Groups:
    """Numbers the groups: the responses to one prompt in one step of one file."""

    def __init__(self) -> None:
        self._count = 0
        self._numbers: dict[tuple[object, ...], int] = {}
        # The number and the row of each output, by group and session.
        self._sessions: defaultdict[tuple[int, str], list[tuple[int, int]]] = defaultdict(list)

    def of(self, chunk: Chunk, file: str) -> NDArray[np.int64]:
        """Each response's group, by `prompt_id`, else by `prompt`; NO_GROUP if both are missing."""
        columns, numbers, missing = chunk.columns, self._numbers, [None] * chunk.size
        steps = columns["step"].tolist() if "step" in columns else missing
        ids, prompts = columns.get("prompt_id", missing), columns.get("prompt", missing)
        groups = [
            NO_GROUP
            if label is None and prompt is None
            else numbers.setdefault((file, step, label, label is None and prompt), len(numbers))
            for step, label, prompt in zip(steps, ids, prompts, strict=True)
        ]
        for row, uid in enumerate(columns.get(UID, ())):
            if parts := VERL_UID.fullmatch(uid or ""):
                output = int(parts["output"]), self._count + row
                self._sessions[groups[row], parts["session"]].append(output)
        self._count += chunk.size
        return np.array(groups, np.int64)

    def last_outputs(self) -> NDArray[np.int64]:
        """The row that stands for each response in its group: itself, except that in verl the last
        output of a session stands for all of them.
        """
        rows = np.arange(self._count, dtype=np.int64)
        for outputs in self._sessions.values():
            # A number that comes twice shows that these are not the outputs of one session.
            if len(dict(outputs)) == len(outputs):
                rows[[row for _, row in outputs]] = max(outputs)[1]
        return rows

    def counted(self, rewards: ArrayLike) -> NDArray[np.float64]:
        """The rewards of all responses so far, with NaN for those that another stands for."""
        return np.where(self.last_outputs() == np.arange(self._count), rewards, np.nan)
