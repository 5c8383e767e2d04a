"""One question about a run, with its figures, warnings and chart."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlhf_kernels._analysis.survey import Survey
from rlhf_kernels._report import charts


@dataclass
class Section:
    title: str
    # The headline figures, by label.
    facts: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    caption: str = ""
    draw: Callable[[Any], None] | None = None
    # What the files or the flags lack for the section, or for a part of it.
    needs: str = ""
    # If it is drawn by step, with a line for each data set: of which column.
    follows: str = ""


def percent(share: float) -> str:
    """Never rounded to none or all when it is not."""
    text = f"{share:.0%}"
    return {"0%": "under 1%", "100%": "over 99%"}.get(text, text) if 0 < share < 1 else text


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def has_steps(step: NDArray[Any]) -> bool:
    return len(np.unique(step[~np.isnan(step)])) > 1


def over_time(
    survey: Survey, title: str, name: str, label: str, target: float | None = None
) -> Section:
    """A column by step, or else as a histogram."""
    known = ~np.isnan(survey.columns[name])
    step, values, sets = (survey.columns[key][known] for key in ("step", name, "set"))
    section = Section(title, {f"Mean {label}": figure(values.mean())})
    # A label of the user's stays out of the picture, whose font may not have its letters.
    label = "value" if name in survey.metrics else label
    if has_steps(step):
        section.title, section.follows = f"{title} by step", name
        band = ", and a band from the 10th to the 90th percentile" * (len(survey.sets) == 1)
        section.caption = f"Each step's mean{band}."
        section.draw = lambda axes: charts.by_step(axes, step, values, sets, label, target)
    else:
        section.caption = "With a step column of two values or more, this is drawn by step."
        section.draw = lambda axes: charts.histogram(axes, values, label, target)
    return section
