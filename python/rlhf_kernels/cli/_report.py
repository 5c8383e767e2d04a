"""`rlhf-kernels report`: one self-contained page, and a summary in the terminal."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from importlib import resources

import numpy as np

from rlhf_kernels._extras import require
from rlhf_kernels._rollouts.names import COLUMNS
from rlhf_kernels._rollouts.stream import display_name
from rlhf_kernels.cli import _charts, _files, _folders
from rlhf_kernels.cli._findings import Section, sections
from rlhf_kernels.cli._shape import kl_settings
from rlhf_kernels.cli._survey import Survey

_WANTED = tuple(name for name in COLUMNS if name != "values")


def run(arguments: argparse.Namespace) -> None:
    # Whatever can be refused is refused before the files are read.
    jinja2 = require("jinja2", extra="report", purpose="the report")
    _charts.matplotlib("figure")
    kl_settings(arguments, {})
    files = _folders.expand(arguments.files)
    with _files.output(arguments.output, files) as page:
        survey = Survey(arguments.think_prefilled)
        for file in files:
            for chunk in _files.read(file, arguments.column, _WANTED):
                survey.add(chunk, file)
        with np.errstate(all="ignore"):
            found = sections(survey, kl_settings(arguments, survey.settings))
            charts = [(one, _charts.to_data_uri(one.draw)) for one in found if one.draw]
        scope = _scope(survey, files)
        source = resources.files(__package__).joinpath("report.jinja").read_text(encoding="utf-8")
        template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
        extremes = {title: samples for title, samples in survey.extremes.items() if samples}
        page.write(template.render(scope=scope, sections=found, charts=charts, extremes=extremes))
    summary = _summary(scope, found)
    if arguments.output == "-":
        print(summary, file=sys.stderr)
    else:
        print(f"{summary}\nWrote {display_name(arguments.output)}")


def _scope(survey: Survey, files: Sequence[str]) -> str:
    first = display_name(files[0])
    source = first if len(files) == 1 else f"{len(files):,} files ({first}, ...)"
    scope = f"{survey.count:,} response{'s' * (survey.count != 1)} from {source}"
    if survey.padding:
        scope += f", without {survey.padding:,} of verl's padding"
    step = survey.column("step")
    if np.isnan(step).all():
        return scope
    low, high = int(np.nanmin(step)), int(np.nanmax(step))
    return f"{scope}, step {low}" if low == high else f"{scope}, steps {low} to {high}"


def _summary(scope: str, found: Sequence[Section]) -> str:
    lines = [scope]
    lines += [f"  {label:<30}{value}" for one in found for label, value in one.facts.items()]
    lines += [f"Warning: {warning}" for one in found for warning in one.warnings]
    lines += [f"{one.title}: needs {one.needs}" for one in found if one.needs]
    return "\n".join(lines)
