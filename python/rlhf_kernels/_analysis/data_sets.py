"""A run's data sets, each by itself: their mean figures, and their warnings about trends."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rlhf_kernels._analysis.contradiction import contradiction
from rlhf_kernels._analysis.samples import Sample
from rlhf_kernels._analysis.survey import Survey
from rlhf_kernels._analysis.trend_warnings import Columns, TrendWarning, trend_warnings
from rlhf_kernels._analysis.words import figure, percent
from rlhf_kernels._rollouts.stream import printable

_NAME_SHOWN = 200


def run_warnings(columns: Columns, length_unit: str) -> Iterator[TrendWarning]:
    yield from trend_warnings(columns, length_unit)
    if "group" in columns:
        yield from contradiction(columns)


def all_trend_warnings(survey: Survey) -> Iterator[tuple[TrendWarning, Sample | None]]:
    """Each data set's, and then those that only the whole run shows."""
    seen = set()
    for place, name in enumerate(survey.largest_sets if len(survey.sets) > 1 else []):
        rows = survey.columns["set"] == place
        columns = {key: column[rows] for key, column in survey.columns.items()}
        for one in run_warnings(columns, survey.length_unit):
            seen.add((one.column, one.exhibit))
            named = one._replace(text=f"{one.text}, in {_name(name)}")
            yield named, survey.samples.exhibit(one.exhibit, survey.sets[name])
    for one in run_warnings(survey.columns, survey.length_unit):
        if (one.column, one.exhibit) not in seen:
            yield one, survey.samples.exhibit(one.exhibit, None)


def mean_figures(survey: Survey) -> Iterator[tuple[str, dict[str, str]]]:
    """Each data set's name and figures, largest first."""
    labels = {"reward": "Reward", "accuracy": "Correct", "length": "Length", "entropy": "Entropy"}
    labels |= survey.metrics
    shown = {name: labels[name] for name in labels if not np.isnan(survey.columns[name]).all()}
    for place, name in enumerate(survey.largest_sets if survey.largest_sets != [None] else []):
        rows = survey.columns["set"] == place
        cells = {"Rows" if survey.is_log else "Responses": f"{rows.sum():,}"}
        for column, label in shown.items():
            known = survey.columns[column][rows & ~np.isnan(survey.columns[column])]
            words = percent if column == "accuracy" else figure
            cells[label] = words(known.mean()) if len(known) else ""
        yield _name(name), cells


def _name(data_set: str | None) -> str:
    return "null" if data_set is None else printable(data_set[:_NAME_SHOWN])
