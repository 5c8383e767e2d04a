"""The report as an HTML page and as a summary for the terminal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from rlhf_kernels._arrays.libraries import require
from rlhf_kernels._report import charts
from rlhf_kernels._report.findings import Section, sections
from rlhf_kernels._report.survey import Survey
from rlhf_kernels._rollouts.stream import display_name


class Report(NamedTuple):
    html: str
    summary: str


def load_template() -> Any:
    """Raises if a library that the report needs is missing."""
    jinja2 = require("jinja2", extra="report", purpose="the report")
    charts.matplotlib("figure")
    source = resources.files(__package__).joinpath("page.jinja").read_text(encoding="utf-8")
    return jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)


def render(
    template: Any, survey: Survey, files: Sequence[str], kl_settings: Mapping[str, float]
) -> Report:
    with np.errstate(all="ignore"):
        found = sections(survey, kl_settings)
        images = [(one, charts.to_data_uri(one.draw)) for one in found if one.draw]
    scope = _scope(survey, files)
    extremes = {title: samples for title, samples in survey.extremes.items() if samples}
    html = template.render(scope=scope, sections=found, charts=images, extremes=extremes)
    return Report(html, _summary(scope, found))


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
