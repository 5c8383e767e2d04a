"""The report as an HTML page and as a summary for the terminal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from rlhf_kernels._analysis.findings import sections
from rlhf_kernels._analysis.samples import EXHIBITS, Sample
from rlhf_kernels._analysis.section import Section, figure, percent
from rlhf_kernels._analysis.survey import Survey
from rlhf_kernels._analysis.trend_warnings import Alarm, alarms
from rlhf_kernels._extras import require
from rlhf_kernels._report import charts
from rlhf_kernels._rollouts.stream import display_name, printable

_NAME_SHOWN = 200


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
    template: Any,
    survey: Survey,
    files: Sequence[str],
    padding: int,
    kl_settings: Mapping[str, float],
) -> Report:
    with np.errstate(all="ignore"):
        found, raised = sections(survey, kl_settings), list(_alarms(survey))
        images = [(one, _chart(one, one.draw, raised)) for one in found if one.draw]
        data_sets = _data_sets(survey)
    scope = _scope(survey, files, padding)
    html = template.render(
        scope=scope,
        alarms=[(one.text, EXHIBITS[one.exhibit], sample) for one, sample in raised],
        sections=found,
        charts=images,
        data_sets=data_sets,
        extremes={title: samples for title, samples in survey.samples.extremes.items() if samples},
    )
    return Report(html, _summary(scope, found, [one.text for one, _ in raised]))


def _alarms(survey: Survey) -> Iterator[tuple[Alarm, Sample | None]]:
    """Each data set's, and then those that only the whole run shows."""
    seen = set()
    for place, name in enumerate(survey.largest_sets if len(survey.sets) > 1 else []):
        rows = survey.columns["set"] == place
        columns = {key: column[rows] for key, column in survey.columns.items()}
        for one in alarms(columns, survey.length_unit):
            seen.add((one.column, one.exhibit))
            named = one._replace(text=f"{one.text}, in {_name(name)}")
            yield named, survey.samples.exhibit(one.exhibit, survey.sets[name])
    for one in alarms(survey.columns, survey.length_unit):
        if (one.column, one.exhibit) not in seen:
            yield one, survey.samples.exhibit(one.exhibit, None)


def _chart(section: Section, draw: Any, raised: Sequence[tuple[Alarm, object]]) -> str:
    steps = [one.step for one, _ in raised if one.column == section.follows]
    return charts.to_data_uri(draw, [step for step in steps if step is not None])


def _name(data_set: str | None) -> str:
    return "null" if data_set is None else printable(data_set[:_NAME_SHOWN])


def _data_sets(survey: Survey) -> list[tuple[str, str | None, dict[str, str]]]:
    """Each one's name, colour and mean figures."""
    labels = {"reward": "Reward", "accuracy": "Correct", "length": "Length", "entropy": "Entropy"}
    labels |= survey.metrics
    shown = {name: labels[name] for name in labels if not np.isnan(survey.columns[name]).all()}
    table = []
    for place, name in enumerate(survey.largest_sets if survey.largest_sets != [None] else []):
        rows = survey.columns["set"] == place
        cells = {"Responses": f"{rows.sum():,}"}
        for column, label in shown.items():
            known = survey.columns[column][rows & ~np.isnan(survey.columns[column])]
            words = percent if column == "accuracy" else figure
            cells[label] = words(known.mean()) if len(known) else ""
        table.append(
            (_name(name), charts.COLORS[place] if place < len(charts.COLORS) else None, cells)
        )
    return table


def _scope(survey: Survey, files: Sequence[str], padding: int) -> str:
    first = display_name(files[0])
    source = first if len(files) == 1 else f"{len(files):,} files ({first}, ...)"
    scope = f"{survey.count:,} response{'s' * (survey.count != 1)} from {source}"
    if padding:
        scope += f", without {padding:,} of verl's padding"
    step = survey.columns["step"]
    if np.isnan(step).all():
        return scope
    low, high = int(np.nanmin(step)), int(np.nanmax(step))
    return f"{scope}, step {low}" if low == high else f"{scope}, steps {low} to {high}"


def _summary(scope: str, found: Sequence[Section], raised: Sequence[str]) -> str:
    lines = [scope]
    lines += [f"  {label:<29} {value}" for one in found for label, value in one.facts.items()]
    lines += [f"Warning: {w}" for w in [*raised, *(w for one in found for w in one.warnings)]]
    lines += [f"{one.title}: needs {one.needs}" for one in found if one.needs]
    return "\n".join(lines)
