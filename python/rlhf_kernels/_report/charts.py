"""The report's charts, drawn by Matplotlib."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rlhf_kernels._arrays.libraries import require

_BLUE, _ORANGE, _GREY = "#2563a8", "#c2570c", "#5b6570"
_MAX_MARKERS = 30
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


def to_data_uri(draw: Callable[[Any], None]) -> str:
    with matplotlib("style").context(["default", _STYLE]):
        figure = matplotlib("figure").Figure(figsize=(4.6, 2.7), layout="constrained")
        draw(figure.subplots())
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", dpi=200, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def by_step(axes: Any, step: Any, values: Any, label: str, target: float | None) -> None:
    steps, parts = _split_by_step(step, values)
    low, high = np.transpose([np.percentile(part, [10, 90]) for part in parts])
    axes.fill_between(steps, low, high, color=_BLUE, alpha=0.15, linewidth=0)
    _mean_line(axes, steps, parts, _BLUE, None)
    axes.set_ylabel(label)
    _mark_target(axes.axhline, axes, target)


def lines_by_step(axes: Any, step: Any, series: Mapping[str, Any], label: str) -> None:
    for (name, values), color in zip(series.items(), (_BLUE, _ORANGE), strict=False):
        _mean_line(axes, *_split_by_step(step, values), color, name)
    axes.set_ylabel(label)
    axes.set_ylim(bottom=0)
    if len(series) > 1:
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
    known = np.flatnonzero(~np.isnan(step))
    order = known[np.argsort(step[known])]
    steps, starts = np.unique(step[order], return_index=True)
    return steps, np.split(values[order], starts[1:])


def _mean_line(axes: Any, steps: Any, parts: list[Any], color: str, name: str | None) -> None:
    marker = "o" if len(steps) <= _MAX_MARKERS else None
    axes.plot(steps, [part.mean() for part in parts], color=color, label=name, marker=marker, ms=3)
    axes.set_xlabel("step")
    axes.xaxis.get_major_locator().set_params(integer=True)


def _mark_target(line: Callable[..., Any], axes: Any, target: float | None) -> None:
    if target is not None:
        line(target, color=_ORANGE, linestyle="--", linewidth=1.2, label="target")
        axes.legend()
