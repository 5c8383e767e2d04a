"""One question about a run, with its figures, warnings and chart."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._analysis.survey import Survey
from rlhf_kernels._analysis.trend_warnings import series_of
from rlhf_kernels._analysis.words import change, figure


class Chart(NamedTuple):
    """What the report is to draw."""

    kind: Literal["by_step", "shares", "lines_by_step", "histogram", "scatter", "bars", "ratios"]
    data: tuple[Any, ...]


@dataclass
class Section:
    title: str
    # The headline figures, by label.
    facts: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    caption: str = ""
    chart: Chart | None = None
    # What the files or the flags lack for the section, or for a part of it.
    needs: str = ""
    # If it is drawn by step, with a line for each data set: of which column.
    follows: str = ""
    # How that has changed over the run.
    trend: str = ""


def has_steps(step: NDArray[Any]) -> bool:
    return len(np.unique(step[~np.isnan(step)])) > 1


def trend(survey: Survey, name: str, title: str) -> str:
    series = series_of(survey.columns, name)._replace(span=1)
    return f"{title} went {change(series, series.ends(), is_share=name == 'accuracy')}"


def _stops_early(title: str, step: NDArray[Any], end: float) -> list[str]:
    """A warning if the steps at which a quantity is known stop well before the log's `end`."""
    last = np.nanmax(step)
    if end - last <= 3 * np.nanmax(np.diff(np.unique(step))):
        return []
    return [
        f"{title} has no finite value after step {last:.0f}, though the log goes on to {end:.0f}"
    ]


def over_time(
    survey: Survey, title: str, name: str, label: str, needs: str, target: float | None = None
) -> Section:
    """A column by step, or else as a histogram."""
    if not (known := ~np.isnan(survey.columns[name])).any():
        return Section(title, needs=needs)
    step, values, sets = (survey.columns[key][known] for key in ("step", name, "set"))
    section = Section(title, {f"Mean {label}": figure(values.mean())})
    # A label of the user's stays out of the picture, whose font may not have its letters.
    label = "value" if name in survey.metrics else label
    if has_steps(step):
        section.title, section.follows = f"{title} by step", name
        section.trend = trend(survey, name, title)
        band = ", and a band from the 10th to the 90th percentile" if len(survey.sets) == 1 else ""
        section.caption = "As logged." if survey.is_log else f"Each step's mean{band}."
        if survey.is_log and name not in survey.metrics:
            section.warnings += _stops_early(title, step, np.nanmax(survey.columns["step"]))
        section.chart = Chart("by_step", (step, values, sets, label, target))
    else:
        section.caption = "With a step column of two values or more, this is drawn by step."
        section.chart = Chart("histogram", (values, label, target))
    return section
