"""`rlhf-kernels eval`: pass@k and majority accuracy, averaged over prompts."""

from __future__ import annotations

import argparse
import json
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

import rlhf_kernels as rk
from rlhf_kernels._analysis.evaluation import Verdicts, note
from rlhf_kernels._analysis.intervals import interval
from rlhf_kernels._rollouts import folders
from rlhf_kernels._rollouts.groups import GROUPING, NO_GROUP
from rlhf_kernels._rollouts.stream import printable
from rlhf_kernels.cli import _grading
from rlhf_kernels.cli._reading import Reading

_USUAL_K = 8


def run(arguments: argparse.Namespace) -> str:
    grader, files = _grading.grader(arguments), folders.expand(arguments.files)
    wanted = (*GROUPING, "response", "reward", "correct")
    reading = Reading(arguments, files, wanted, asked={"by": arguments.by} if arguments.by else {})
    verdicts = Verdicts(reading, grader)
    correct, groups = reading.groups.counted(verdicts.correct), reading.groups.or_alone()
    if lone := np.count_nonzero(reading.groups.numbers == NO_GROUP):
        note(
            f"{lone:,} responses have no prompt_id or prompt, and count as a prompt each; "
            "name one with --column prompt_id=KEY"
        )
    rows = np.flatnonzero(~np.isnan(correct))
    if not len(rows):
        raise ValueError("no response has a ground truth or a verdict to evaluate by")
    correct, stats = correct[rows], rk.group_stats(correct[rows], groups[rows])

    usual = int(np.bincount(stats.size).argmax())
    scores = {}
    for k in arguments.k or sorted({1, min(usual, _USUAL_K), usual}):
        scores[f"pass@{k}"] = rk.pass_at_k(correct, stats.group, k)
        if short := np.count_nonzero(stats.size < k):
            note(f"pass@{k} leaves out {short:,} of {len(stats.size):,} prompts, which have fewer")
    winners = rk.majority_vote([verdicts.extracted[row] for row in rows], stats.group)
    firsts = rows[np.unique(stats.group, return_index=True)[1]]
    scores["majority"] = np.where(winners < 0, 0.0, correct[winners])
    scores["majority"][~verdicts.graded[firsts]] = np.nan

    members: dict[str, list[int]] = {}
    for group, row in enumerate(firsts if arguments.by else []):
        members.setdefault(verdicts.sets[row], []).append(group)
    result = {
        "all": _summary(stats.size, scores, slice(None)),
        "by": {n: _summary(stats.size, scores, members[n]) for n in sorted(members, key=_natural)},
    }
    print(json.dumps(result, indent=2) if arguments.json else _table(result, arguments.by or ""))
    return reading.account()


def _natural(name: str) -> list[tuple[int, str]]:
    """Step 9 before step 10."""
    return [(len(part) * part.isdecimal(), part) for part in re.split(r"(\d+)", name)]


def _summary(sizes: NDArray[Any], scores: dict[str, NDArray[Any]], groups: Any) -> dict[str, Any]:
    summary: dict[str, Any] = {"responses": int(sizes[groups].sum()), "prompts": len(sizes[groups])}
    for name, score in scores.items():
        known = score[groups][~np.isnan(score[groups])]
        figures = (float(known.mean()), *interval(known)) if len(known) else (None, None, None)
        summary[name] = dict(zip(("value", "low", "high"), figures, strict=True))
    return summary


def _table(result: dict[str, Any], by: str) -> str:
    def cell(figure: Any) -> str:
        if isinstance(figure, int):
            return f"{figure:,}"
        if figure["value"] is None:
            return "-"
        return f"{figure['value']:.1%} ({100 * figure['low']:.1f} to {100 * figure['high']:.1f})"

    rows = [[by, *result["all"]]]
    for name, summary in [*result["by"].items(), ("all", result["all"])]:
        rows.append([printable(name), *map(cell, summary.values())])
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([n.ljust(first), *map(str.rjust, row, widths)]) for n, *row in rows)
