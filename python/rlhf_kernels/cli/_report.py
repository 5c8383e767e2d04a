"""`rlhf-kernels report`: one self-contained page, and a summary in the terminal."""

from __future__ import annotations

import argparse
import sys

from rlhf_kernels._report.page import load_template, render
from rlhf_kernels._report.survey import Survey
from rlhf_kernels._rollouts.names import COLUMNS
from rlhf_kernels._rollouts.stream import display_name
from rlhf_kernels.cli import _files, _folders, _grading
from rlhf_kernels.cli._shape import kl_settings

_WANTED = tuple(name for name in COLUMNS if name != "values")


def run(arguments: argparse.Namespace) -> None:
    # A missing library or a bad flag is refused before the files are read.
    template = load_template()
    kl_settings(arguments, {})
    grader = _grading.grader(arguments)
    files = _folders.expand(arguments.files)
    with _files.output(arguments.output, files) as page:
        survey = Survey(grader)
        for file in files:
            for chunk in _files.read(file, arguments.column, _WANTED):
                survey.add(chunk, file)
        report = render(template, survey, files, kl_settings(arguments, survey.settings))
        page.write(report.html)
    if arguments.output == "-":
        print(report.summary, file=sys.stderr)
    else:
        print(f"{report.summary}\nWrote {display_name(arguments.output)}")
