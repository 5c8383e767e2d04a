"""The commands that read rollouts, from their flags to their output. Each returns its account."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from tabulate import tabulate

import rlhf_kernels as rk
from rlhf_kernels._analysis import evaluation
from rlhf_kernels._analysis.advantages import advantage_table
from rlhf_kernels._analysis.grades import FileGrader
from rlhf_kernels._analysis.kl import shaped
from rlhf_kernels._analysis.survey import FIGURES, Survey
from rlhf_kernels._logs.steps import NAMES_WITH_LOGS, ROLLOUTS_OR_LOGS
from rlhf_kernels._report.page import load_template, render
from rlhf_kernels._rollouts import folders
from rlhf_kernels._rollouts.columns import COLUMNS
from rlhf_kernels._rollouts.groups import GROUPING
from rlhf_kernels._rollouts.stream import display_name, printable
from rlhf_kernels.cli._output import Output, is_output_of
from rlhf_kernels.cli._reading import account, read

_KL_FLAGS = {"beta": "--beta", "kl_target": "--kl-target", "beta_update_factor": "--factor"}


def shape(flags: Namespace) -> str:
    def settle(in_file: Mapping[str, float]) -> dict[str, float]:
        settings = _kl_settings(flags, in_file)
        for name in ("beta", "kl_target"):
            if name not in settings:
                raise ValueError(f"shape needs {_KL_FLAGS[name]}")
        return settings

    needed = ("reward", "log_probs_policy", "log_probs_reference")
    with read(flags, [flags.file], (*needed, "mask", "step"), needed=needed) as reading:
        result = shaped(reading, settle)
    try:
        print(json.dumps(result, allow_nan=False))
    except ValueError:
        raise ValueError("a result overflows float64: beta or a KL is too large") from None
    return account(reading)


def advantages(flags: Namespace) -> str:
    grader, output = _grader(flags), Output("advantages", flags.output, [flags.file])
    with read(flags, [flags.file], (*GROUPING, "response", "reward"), keep_padding=True) as reading:
        table = advantage_table(reading, grader)
    output.write(
        json.dumps({"index": index, **dict(zip(table, row, strict=True))}, allow_nan=False) + "\n"
        for index, row in enumerate(zip(*table.values(), strict=True))
    )
    return account(reading)


def evaluate(flags: Namespace) -> str:
    grader, files = _grader(flags), _files(flags)
    with read(flags, files, (*GROUPING, "response", "reward", "correct"), _by(flags)) as reading:
        result = evaluation.evaluate(reading, grader, flags.k)
    print(json.dumps(result, indent=2) if flags.json else _table(result, flags.by or ""))
    return account(reading)


def report(flags: Namespace) -> str:
    # A missing library or a bad flag is refused before the files are read.
    template = load_template()
    _kl_settings(flags, {})
    grader, files = _grader(flags), _files(flags)
    output = Output("report", flags.output, files)
    wanted = (*GROUPING, *(name for name in COLUMNS if name != "values"), *FIGURES)
    metrics = {f"metric {at}": key for at, key in enumerate(dict.fromkeys(flags.metric))}
    with read(
        flags, files, wanted, metrics | _by(flags), NAMES_WITH_LOGS, stages=ROLLOUTS_OR_LOGS
    ) as reading:
        survey = Survey(reading, grader, metrics)
    html, summary = render(template, reading, survey, _kl_settings(flags, survey.settings))
    output.write([html])
    if output.is_standard:
        print(summary, file=sys.stderr)
    else:
        print(f"{summary}\nWrote {display_name(flags.output)}")
    return account(reading, survey.is_log)


def _grader(flags: Namespace) -> FileGrader:
    options = {name: getattr(flags, name) for name in ("match", "extract", "format", "rtol")}
    return FileGrader(bool(dict(flags.column).get("correct")), flags.think_prefilled, **options)


def _files(flags: Namespace) -> list[str]:
    return folders.expand(flags.files, lambda file: is_output_of("advantages", file))


def _by(flags: Namespace) -> dict[str, str]:
    return {"by": flags.by} if flags.by else {}


def _kl_settings(flags: Namespace, in_file: Mapping[str, float]) -> dict[str, float]:
    """The scalar arguments of adaptive KL shaping, checked. A flag wins over the file."""
    given = {name: value for name in _KL_FLAGS if (value := getattr(flags, name)) is not None}
    settings = {**in_file, **given}
    # A call on one empty response checks their ranges now, before a long file is read in vain.
    rk.adaptive_kl_penalized_reward([0], [[]], [[]], **{"beta": 0, "kl_target": 1, **settings})
    return settings


def _table(result: dict[str, Any], by: str) -> str:
    def cell(figure: Any) -> str:
        if isinstance(figure, int):
            return f"{figure:,}"
        if figure["value"] is None:
            return "-"
        return f"{figure['value']:.1%} ({100 * figure['low']:.1f} to {100 * figure['high']:.1f})"

    summaries = [*result["by"].items(), ("all", result["all"])]
    rows = [[printable(name), *map(cell, summary.values())] for name, summary in summaries]
    headers, align = [by, *result["all"]], ["left", *["right"] * len(result["all"])]
    return tabulate(rows, headers, "plain", colalign=align, disable_numparse=True)
