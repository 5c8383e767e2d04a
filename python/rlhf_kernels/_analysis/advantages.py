"""What `advantages` computes: each response's advantage within its group."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any

import rlhf_kernels as rk
from rlhf_kernels._analysis.grades import FileGrader, is_gradable
from rlhf_kernels._rollouts.chunk import Chunk, RolloutError
from rlhf_kernels._rollouts.reading import Reading


def advantage_table(reading: Reading, grader: FileGrader) -> dict[str, list[Any]]:
    table: dict[str, list[Any]] = {}
    scores: defaultdict[str, list[Any]] = defaultdict(list)
    for _, chunk in reading:
        if "step" in chunk.columns:
            table.setdefault("step", []).extend(chunk.columns["step"].tolist())
        for name, cells in _scores(chunk, grader).items():
            scores[name].extend(cells)
    groups, rewards = reading.groups, scores.pop("reward")
    if groups.first_alone:
        raise RolloutError(
            f"{groups.first_alone}: no prompt_id or prompt to group by; "
            "name one with --column prompt_id=KEY"
        )
    if "prompt_id" in chunk.columns:
        table["prompt_id"] = groups.labels
    advantages = rk.group_advantages(groups.counted(rewards), groups.numbers)
    table |= {"group": groups.numbers.tolist(), **scores}
    table["reward"] = [None if math.isnan(reward) else reward for reward in rewards]
    table["advantage"] = advantages[groups.stand_ins].tolist()
    return table


def _scores(chunk: Chunk, grader: FileGrader) -> dict[str, list[Any]]:
    if "reward" in chunk.columns:
        return {"reward": chunk.columns["reward"].tolist()}
    if not is_gradable(chunk):
        raise RolloutError(
            f"{chunk.place(0)}: no reward, nor a response and a ground_truth to grade; "
            "name one with --column reward=KEY"
        )
    _, grades = grader.grade(chunk)
    return {
        "extracted": grades.extracted,
        "status": list(grades.status),
        "well_formed": grades.well_formed.astype(bool).tolist(),
        "reward": grades.correct.tolist(),
    }
