"""The report's charts, drawn by Matplotlib."""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from rlhf_kernels._analysis.section import Chart
from rlhf_kernels._extras import require

_BLUE, _ORANGE, _GREY = "#2563a8", "#c2570c", "#5b6570"
# For the data sets, largest first. Any further ones are not drawn.
COLORS = (_BLUE, _ORANGE, "#2f7d4f", "#8a4fb0", "#b8294b", "#0e8f9b", "#8a7414", "#33383f")
_MAX_MARKERS = 30
_MAX_POINTS, _POINTS_SMOOTHED = 300, 40
_STYLE = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "xtick.color": _GREY,
    "ytick.color": _GREY,
    "legend.frameon": False,
    "svg.hashsalt": "rlhf-kernels",  # the same files give the same page
}


def matplotlib(module: str) -> Any:
    return require(f"matplotlib.{module}", extra="report", purpose="the report")


def to_data_uri(chart: Chart, onsets: Iterable[int]) -> str:
    with matplotlib("style").context(["default", _STYLE]):
        figure = matplotlib("figure").Figure(figsize=(4.6, 2.7), layout="constrained")
        _KINDS[chart.kind](axes := figure.subplots(), *chart.data)
        for step in onsets:
            axes.axvline(step, color=_GREY, linestyle=":", linewidth=1.5)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", dpi=200, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def by_step(axes: Any, step: Any, values: Any, sets: Any, label: str, target: float | None) -> None:
    if not sets.any():
        steps, parts = _split_by_step(step, values)
        low, high = np.transpose([np.percentile(part, [10, 90]) for part in parts])
        axes.fill_between(steps, low, high, color=_BLUE, alpha=0.12, linewidth=0)
    _line_for_each_set(axes, step, values, sets)
    axes.set_ylabel(label)
    _mark_target(axes.axhline, axes, target)


def shares(axes: Any, step: Any, values: Any, sets: Any, label: str, reward: Any) -> None:
    _line_for_each_set(axes, step, 100 * values, sets)
    axes.set(ylabel=label, ylim=(-3, 103))
    if reward is not None:
        right = axes.twinx()
        _line_for_each_set(right, step, reward, sets, linestyle="--", linewidth=1.1)
        right.spines["right"].set_visible(True)
        right.set_ylabel("reward")


def lines_by_step(axes: Any, step: Any, series: Mapping[str, Any], label: str) -> None:
    for (name, values), color in zip(series.items(), (_BLUE, _ORANGE), strict=False):
        _mean_line(axes, step, values, color, label=name)
    axes.set_ylabel(label)
    axes.set_ylim(bottom=0)
    axes.legend()


def histogram(axes: Any, values: Any, label: str, target: float | None) -> None:
    # Explicit edges, because NumPy refuses to cut a range of a few floats into bins.
    low, high = values.min(), values.max()
    margin = 0 if high - low > 1e-9 * abs(high) else max(0.5, 0.01 * abs(high))
    axes.hist(values, np.linspace(low - margin, high + margin, 31), color=_BLUE, rwidth=0.9)
    axes.set(xlabel=label, ylabel="responses")
    _mark_target(axes.axvline, axes, target)


def scatter(axes: Any, kl: Any, reward: Any) -> None:
    alpha = np.clip(20 / len(kl) ** 0.5, 0.1, 0.6)
    # As a bitmap, a million points weigh no more than a hundred.
    axes.plot(kl, reward, "o", color=_BLUE, alpha=alpha, markersize=3.5, mew=0, rasterized=True)
    axes.set(xlabel="KL", ylabel="reward")


def bars(axes: Any, amounts: Mapping[str, Any], label: str) -> None:
    drawn = axes.barh(list(amounts), list(amounts.values()), height=0.6, color=_BLUE)
    texts = [f"{x:.3g}" if isinstance(x, float) else f"{x:,}" for x in amounts.values()]
    axes.bar_label(drawn, texts, padding=3)
    axes.invert_yaxis()
    axes.margins(x=0.15, y=0.1)
    axes.set_xlabel(label)


def ratios(axes: Any, counts: Any, edges: Any, band: tuple[float, float]) -> None:
    centres = (edges[:-1] + edges[1:]) / 2
    colors = np.where((centres < band[0]) | (centres > band[1]), _ORANGE, _BLUE)
    axes.axvspan(*band, color=_GREY, alpha=0.1, linewidth=0)
    axes.bar(centres, counts, 0.9 * np.diff(edges), color=colors.tolist())
    axes.set(xlabel="updated probability / sampling probability", ylabel="tokens")


def _split_by_step(step: Any, values: Any) -> tuple[Any, list[Any]]:
    known = np.flatnonzero(~np.isnan(step + values))
    order = known[np.argsort(step[known])]
    steps, starts = np.unique(step[order], return_index=True)
    # More points than that would only make the page large.
    firsts = np.arange(0, len(steps), max(1, math.ceil(len(steps) / _MAX_POINTS)))
    centres = np.add.reduceat(steps, firsts) / np.diff([*firsts, len(steps)])
    return centres, np.split(values[order], starts[firsts[1:]])


def _line_for_each_set(axes: Any, step: Any, values: Any, sets: Any, **style: Any) -> None:
    for number, color in enumerate(COLORS):
        _mean_line(axes, step[sets == number], values[sets == number], color, **style)


def _mean_line(axes: Any, step: Any, values: Any, color: str, **style: Any) -> None:
    """On a long run the line is a running mean, with each step's own faint behind it."""
    steps, parts = _split_by_step(step, values)
    if not len(steps):
        return
    means = np.array([part.mean() for part in parts])
    window = np.ones(2 * (len(steps) // (2 * _POINTS_SMOOTHED)) + 1)
    if len(window) > 1 and "linestyle" not in style:
        axes.plot(steps, means, color=color, alpha=0.25, linewidth=0.7)
    smooth = np.convolve(means, window, "same") / np.convolve(np.ones(len(steps)), window, "same")
    marker = "o" if len(steps) <= _MAX_MARKERS else ""
    axes.plot(steps, smooth, color=color, marker=marker, ms=3, **style)
    axes.set_xlabel("step")
    axes.xaxis.get_major_locator().set_params(integer=True)


def _mark_target(line: Callable[..., Any], axes: Any, target: float | None) -> None:
    if target is not None:
        line(target, color=_ORANGE, linestyle="--", linewidth=1.2, label="target")
        axes.legend()


_KINDS: dict[str, Any] = {
    draw.__name__: draw
    for draw in (by_step, shares, lines_by_step, histogram, scatter, bars, ratios)
}
