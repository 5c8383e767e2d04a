"""`rlhf-kernels advantages`: each response's advantage within its group."""

from __future__ import annotations

import argparse
import json
import math
from collections import defaultdict
from typing import Any

import numpy as np

import rlhf_kernels as rk
from rlhf_kernels._rollouts import scores
from rlhf_kernels._rollouts.chunk import Chunk, RolloutError
from rlhf_kernels._rollouts.grader import Grader, is_gradable
from rlhf_kernels.cli import _files, _grading

_WANTED = ("step", "prompt_id", "prompt", "response", "ground_truth", "reward")


def run(arguments: argparse.Namespace) -> None:
    grader = _grading.grader(arguments)
    with _files.output(arguments.output, [arguments.file]) as file:
        groups = scores.Groups()
        table: defaultdict[str, list[Any]] = defaultdict(list)
        for chunk in _files.read(arguments.file, arguments.column, _WANTED):
            for name, cells in _fields(chunk, groups, grader).items():
                table[name].extend(cells)
        advantages = rk.group_advantages(groups.counted(table["reward"]), table["group"])
        table["advantage"] = advantages[groups.last_outputs()].tolist()
        table["reward"] = [None if math.isnan(reward) else reward for reward in table["reward"]]
        for index, row in enumerate(zip(*table.values(), strict=True)):
            record = {"index": index, **dict(zip(table, row, strict=True))}
            file.write(json.dumps(record, allow_nan=False) + "\n")


def _fields(chunk: Chunk, groups: scores.Groups, grader: Grader) -> dict[str, list[Any]]:
    columns = chunk.columns
    group = groups.of(chunk, "")
    for row in np.flatnonzero(group == scores.NO_GROUP)[:1]:
        raise RolloutError(
            f"{chunk.place(row)}: no prompt_id or prompt to group by; "
            "name one with --column prompt_id=KEY"
        )
    fields = {"step": columns["step"].tolist()} if "step" in columns else {}
    if "prompt_id" in columns:
        fields["prompt_id"] = columns["prompt_id"]
    fields["group"] = group.tolist()
    if "reward" in columns:
        return {**fields, "reward": columns["reward"].tolist()}
    if not is_gradable(chunk):
        raise RolloutError(
            f"{chunk.place(0)}: no reward, nor a response and a ground_truth to grade; "
            "name one with --column reward=KEY"
        )
    grades = grader.grade(chunk, grader.responses(chunk))
    return {
        **fields,
        "extracted": grades.extracted,
        "status": list(grades.status),
        "well_formed": grades.well_formed.astype(bool).tolist(),
        "reward": grades.correct.tolist(),
    }
