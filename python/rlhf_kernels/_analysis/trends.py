"""Whether a quantity has moved by the end of a run, beyond its noise, and since which step."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# Fewer steps than this tell their noise from their responses alone.
_STEPS_TO_SEE_SCATTER = 8
_MIN_PROMPTS, _MIN_RESPONSES_A_STEP = 16, 8
# Up to so many steps are taken to be checkpoints, of which even the last alone counts.
_MAX_CHECKPOINTS = 15
_POINTS_FITTED = 120


class Series(NamedTuple):
    """Each step's mean, and the variance of that mean."""

    steps: NDArray[Any]
    means: NDArray[Any]
    variances: NDArray[Any]
    # The fewest steps that are judged together.
    span: int

    @classmethod
    def of(cls, step: NDArray[Any], values: NDArray[Any], group: NDArray[Any]) -> Series:
        known = ~np.isnan(step + values)
        values, group = values[known], group[known]
        steps, at, counts = np.unique(step[known], return_inverse=True, return_counts=True)
        means = np.bincount(at, values) / counts
        errors = (values - means[at]) / counts[at]
        # The responses to one prompt err together.
        _, first, member = np.unique(group, return_index=True, return_inverse=True)
        by_group = np.bincount(at[first], np.bincount(member, errors) ** 2, len(steps))
        variances = np.maximum(np.bincount(at, errors**2), by_group)
        # Enough steps for some prompts, if the run is long enough for that.
        enough = min(math.ceil(_MIN_PROMPTS * len(steps) / max(len(first), 1)), len(steps) // 4)
        is_thin = len(values) < _MIN_RESPONSES_A_STEP * len(steps)
        span = max(enough, 3 if is_thin else 1 if len(steps) <= _MAX_CHECKPOINTS else 2)
        return cls(steps, means, variances, span)

    def logarithm(self) -> Series:
        means = np.maximum(self.means, 1e-4 * self.means.max(initial=1e-300))
        return self._replace(means=np.log(means), variances=self.variances / means**2)

    def start(self) -> slice:
        """The first tenth."""
        return slice(0, max(self.span, len(self.steps) // 10))

    def beginnings(self) -> list[slice]:
        """The first few steps, then twice as many, and so on: a run may be ruined early."""
        return [slice(0, width) for width in self._widths(self.start().stop - 1)]

    def endings(self) -> list[slice]:
        """Likewise of the last steps, up to a third of the run: a change may be sharp or faint."""
        count = len(self.steps)
        widths = self._widths(max(count // 3, self.span)) if count >= 2 * self.span else []
        return [slice(count - width, count) for width in widths]

    def _widths(self, most: int) -> list[int]:
        return [self.span << n for n in range(32) if self.span << n <= most]

    def extreme(self, sign: int, before: slice) -> slice:
        """The highest (sign 1) or lowest (-1) tenth before an ending."""
        width = min(self.start().stop, before.start)
        sums = np.convolve(sign * self.means[: before.start], np.ones(width), "valid")
        return slice(first := int(sums.argmax()), first + width)

    def leading_to(self, index: int) -> slice:
        """The tenth before a step, or the first steps."""
        return slice(max(0, index - self.start().stop), max(index, self.span))

    def during(self, other: Series, window: slice) -> slice:
        """Our steps among those of the other's window."""
        first, last = other.steps[window][[0, -1]]
        return slice(*np.searchsorted(self.steps, [first, last + 1]))

    def mean(self, window: slice) -> float:
        return float(self.means[window].mean())

    def rise(self, before: slice, after: slice) -> float:
        """From one window to the other, in standard errors; 0 if one is empty."""
        if not (len(self.means[before]) and len(self.means[after])):
            return 0.0
        scatter = 0.0
        if len(self.steps) >= _STEPS_TO_SEE_SCATTER:
            # The largest jumps may be the change itself. Leaving them out takes about a third.
            jumps = np.sort(np.diff(self.means) ** 2)[: -max(3, len(self.steps) // 10)]
            scatter = 1.5 * jumps.mean() / 2
        windows = (before, after)
        variance = sum(max(scatter, self.variances[w].mean()) / len(self.means[w]) for w in windows)
        return (self.mean(after) - self.mean(before)) / float(np.sqrt(variance + 1e-18))

    def onset(self, sign: int, scale: Callable[[Any], Any] = np.asarray) -> int:
        """The index at which a rise (sign 1) or a fall (-1) began.

        Three joined lines are fitted by least squares. It began with the one that moves furthest
        that way, or with one before that is, on `scale`, at least half as steep.
        """
        bins = np.array_split(np.arange(len(self.steps)), min(len(self.steps), _POINTS_FITTED))
        y = sign * np.array([self.means[rows].mean() for rows in bins])
        x = np.arange(len(y))
        basis = np.vstack([np.ones(len(y)), np.maximum(x - x[:, None], 0)])
        knots = np.transpose(np.triu_indices(len(y), 1))
        terms = np.column_stack([np.zeros(len(knots), int), np.ones(len(knots), int), 1 + knots])
        gram, moments = (basis @ basis.T)[terms[:, :, None], terms[:, None]], (basis @ y)[terms]
        weights = np.linalg.solve(gram + 1e-8 * np.eye(4), moments[..., None])[..., 0]
        best = (weights * moments).sum(1).argmax()
        corners = np.array([0, *knots[best], x[-1]])
        heights = (weights[best] @ basis[terms[best]])[corners]
        slopes = sign * np.diff(scale(sign * heights)) / np.maximum(np.diff(corners), 1)
        line = furthest = int(np.diff(heights).argmax())
        while line and slopes[line - 1] > slopes[furthest] / 2:
            line -= 1
        return int(bins[corners[line]][-1] + 1) if corners[line] else 0
