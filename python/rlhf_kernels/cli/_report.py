"""`rlhf-kernels report`: one self-contained page, and a summary in the terminal."""

from __future__ import annotations

import argparse
import sys

from rlhf_kernels._analysis.accuracy import Referee
from rlhf_kernels._analysis.survey import Survey
from rlhf_kernels._report.page import load_template, render
from rlhf_kernels._rollouts import folders
from rlhf_kernels._rollouts.columns import COLUMNS
from rlhf_kernels._rollouts.groups import GROUPING
from rlhf_kernels._rollouts.stream import display_name
from rlhf_kernels.cli import _grading
from rlhf_kernels.cli._output import Output
from rlhf_kernels.cli._reading import FIGURES, Reading
from rlhf_kernels.cli._shape import kl_settings

_WANTED = (*GROUPING, *(name for name in COLUMNS if name != "values"), *FIGURES)


def run(arguments: argparse.Namespace) -> str:
    # A missing library or a bad flag is refused before the files are read.
    template = load_template()
    kl_settings(arguments, {})
    grader, files = _grading.grader(arguments), folders.expand(arguments.files)
    output = Output(arguments.output, files)
    metrics = {f"metric {at}": key for at, key in enumerate(dict.fromkeys(arguments.metric))}
    asked = metrics | ({"by": arguments.by} if arguments.by else {})
    reading = Reading(arguments, files, _WANTED, asked=asked)
    survey = Survey(grader, Referee(grader, reading.is_named("correct")), reading.groups, metrics)
    for _, chunk in reading:
        survey.add(chunk)
    survey.finish()
    settings = kl_settings(arguments, survey.settings)
    report = render(template, survey, files, reading.padding, settings)
    output.write([report.html])
    if output.is_standard:
        print(report.summary, file=sys.stderr)
    else:
        print(f"{report.summary}\nWrote {display_name(arguments.output)}")
    return reading.account()
