"""The report as an HTML page and as a summary for the terminal."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from rlhf_kernels._analysis.data_sets import all_trend_warnings, mean_figures
from rlhf_kernels._analysis.findings import sections
from rlhf_kernels._analysis.samples import EXHIBITS
from rlhf_kernels._analysis.section import Chart, Section
from rlhf_kernels._analysis.survey import Survey
from rlhf_kernels._analysis.trend_warnings import TrendWarning
from rlhf_kernels._analysis.words import counted
from rlhf_kernels._extras import require
from rlhf_kernels._report import charts
from rlhf_kernels._rollouts.reading import Reading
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
    template: Any, reading: Reading, survey: Survey, kl_settings: Mapping[str, float]
) -> Report:
    with np.errstate(all="ignore"):
        found, raised = sections(survey, kl_settings), list(all_trend_warnings(survey))
        images = [(one, _image(one.chart, one.follows, raised)) for one in found if one.chart]
        colors = itertools.chain(charts.COLORS, itertools.repeat(None))
        data_sets = [(name, next(colors), cells) for name, cells in mean_figures(survey)]
    scope, quoted = _scope(reading, survey), not survey.is_log
    html = template.render(
        scope=scope,
        trend_warnings=[(one.text, EXHIBITS[one.exhibit], quoted and x) for one, x in raised],
        sections=found,
        charts=images,
        data_sets=data_sets,
        extremes={title: x for title, x in survey.samples.extremes.items() if x and quoted},
    )
    return Report(html, _summary(scope, found, [one.text for one, _ in raised]))


def _image(chart: Chart, column: str, raised: Sequence[tuple[TrendWarning, object]]) -> str:
    steps = [one.step for one, _ in raised if one.column == column]
    return charts.to_data_uri(chart, [step for step in steps if step is not None])


def _scope(reading: Reading, survey: Survey) -> str:
    first, step = display_name(reading.files[0]), survey.columns["step"]
    source = first if len(reading.files) == 1 else f"{len(reading.files):,} files ({first}, ...)"
    scope = f"{'A log' if survey.is_log else counted(reading.count, 'response')} from {source}"
    if reading.padding:
        scope += f", without {reading.padding:,} of verl's padding"
    if np.isnan(step).all():
        return scope
    low, high = int(np.nanmin(step)), int(np.nanmax(step))
    return f"{scope}, step {low}" if low == high else f"{scope}, steps {low} to {high}"


def _summary(scope: str, found: Sequence[Section], raised: Sequence[str]) -> str:
    lines = [scope]
    lines += [f"  {label:<29} {value}" for one in found for label, value in one.facts.items()]
    lines += [f"  {one.trend}" for one in found if one.trend]
    lines += [f"Warning: {w}" for w in [*raised, *(w for one in found for w in one.warnings)]]
    lines += [f"{one.title}: needs {one.needs}" for one in found if one.needs]
    return "\n".join(lines)
