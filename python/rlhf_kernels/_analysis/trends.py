"""Whether a quantity has moved by the end of a run, beyond its noise, and since which step."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# Fewer steps than this tell their noise from their responses alone. A log has none, so it is
# given that of an accuracy over 200 problems.
_STEPS_TO_SEE_SCATTER, _NOISE_OF_A_SHORT_LOG = 8, 0.035
_MIN_PROMPTS, _MIN_RESPONSES_A_STEP = 16, 8
# Up to so many steps are taken to be checkpoints, of which even the last alone counts.
_MAX_CHECKPOINTS = 15
_POINTS_FITTED = 120

# Stretches of a series, as indices: along the last axis, the first and the one after the last.
Windows = NDArray[np.int64]


class Series(NamedTuple):
    """Each step's mean, and the variance of that mean."""

    steps: NDArray[Any]
    means: NDArray[Any]
    variances: NDArray[Any]
    # The fewest steps that are judged together.
    span: int

    @classmethod
    def of(cls, step: NDArray[Any], values: NDArray[Any], group: NDArray[Any] | None) -> Series:
        """Without a `group`, the values are a log's, one per step."""
        known = ~np.isnan(step + values)
        steps, at, counts = np.unique(step[known], return_inverse=True, return_counts=True)
        means = np.bincount(at, values := values[known]) / counts
        are_checkpoints = len(steps) <= _MAX_CHECKPOINTS
        if group is None:
            noise = _NOISE_OF_A_SHORT_LOG if len(steps) < _STEPS_TO_SEE_SCATTER else 0.0
            return cls(steps, means, np.full(len(steps), noise**2), 1 if are_checkpoints else 3)
        errors = (values - means[at]) / counts[at]
        # The responses to one prompt err together.
        _, first, member = np.unique(group[known], return_index=True, return_inverse=True)
        by_group = np.bincount(at[first], np.bincount(member, errors) ** 2, len(steps))
        variances = np.maximum(np.bincount(at, errors**2), by_group)
        # Enough steps for some prompts, if the run is long enough for that.
        enough = min(math.ceil(_MIN_PROMPTS * len(steps) / max(len(first), 1)), len(steps) // 4)
        is_thin = len(values) < _MIN_RESPONSES_A_STEP * len(steps)
        return cls(steps, means, variances, max(enough, 3 if is_thin else 2 - are_checkpoints))

    def logarithm(self) -> Series:
        return self._replace(means=np.log(self.means), variances=self.variances / self.means**2)

    @property
    def tenth(self) -> int:
        return min(max(self.span, len(self.steps) // 10), len(self.steps))

    def ends(self) -> Windows:
        """The first tenth and the last."""
        return np.array([[0, self.tenth], [len(self.steps) - self.tenth, len(self.steps)]])

    def endings(self) -> Windows:
        """The last few steps, then twice as many, up to a third: a change is sharp or faint."""
        count = len(self.steps)
        most = max(count // 3, self.span) if count >= 2 * self.span else 0
        widths = [*self._widths(self.span, most - 1), most] if most else []
        return np.array([(count - width, count) for width in widths], int).reshape(-1, 2)

    def pairs(self) -> tuple[Windows, Windows]:
        """Each earlier stretch with each ending after it.

        Those shorter than a tenth are at the start, since a run may be ruined at once.
        """
        count = len(self.steps)
        earlier = [(0, width) for width in self._widths(self.span, self.tenth - 1)]
        for width in self._widths(max(self.tenth, 1), count // 2):
            earlier += [(at, at + width) for at in range(0, count - width, max(width // 4, 1))]
        before, after = np.array(earlier, int).reshape(-1, 2), self.endings()
        one, other = np.nonzero(before[:, 1, None] <= after[:, 0])
        return before[one], after[other]

    @staticmethod
    def _widths(least: int, most: int) -> list[int]:
        return [least << n for n in range(32) if least << n <= most]

    def during(self, other: Series, windows: Windows) -> Windows:
        """Our steps among those of the other's windows, or else the few that are nearest."""
        first, last = other.steps[windows[..., 0]], other.steps[windows[..., 1] - 1]
        start, stop = np.searchsorted(self.steps, first), np.searchsorted(self.steps, last, "right")
        width, count = min(self.span, len(self.steps)), len(self.steps)
        centre = np.interp((first + last) / 2, self.steps, np.arange(count))
        nearest = np.clip(np.rint(centre - (width - 1) / 2).astype(int), 0, count - width)
        is_few = (stop - start < width)[..., None]
        return np.where(is_few, nearest[..., None] + [0, width], np.stack([start, stop], -1))

    def mean(self, windows: Windows) -> NDArray[Any]:
        return _means(self.means, windows)

    def level(self, sign: int, endings: Windows) -> NDArray[Any]:
        """The means without the highest tenth (sign 1) or the lowest (-1): spikes are no trend."""
        starts, each = np.unique(endings[:, 0], return_inverse=True)
        parts = [np.sort(sign * self.means[start:]) for start in starts]
        return np.array([sign * part[: max(len(part) * 9 // 10, 1)].mean() for part in parts])[each]

    def rise(self, before: Windows, after: Windows) -> NDArray[Any]:
        """From one window to the other, in standard errors."""
        return np.asarray((self.mean(after) - self.mean(before)) / self.error(before, after))

    def error(self, before: Windows, after: Windows) -> NDArray[Any]:
        scatter = 0.0
        if len(self.steps) >= _STEPS_TO_SEE_SCATTER:
            # The largest jumps may be the change itself. Leaving them out takes about a third.
            jumps = np.sort(np.diff(self.means) ** 2)[: -max(3, len(self.steps) // 10)]
            scatter = 1.5 * jumps.mean() / 2
        variance = sum(
            np.maximum(scatter, _means(self.variances, w)) / (w[..., 1] - w[..., 0])
            for w in (before, after)
        )
        return np.asarray(np.sqrt(variance + 1e-18))

    def onset(self, sign: int, since: int = 0) -> int:
        """The index, from `since` on, at which a rise (sign 1) or a fall (-1) began.

        Three joined lines are fitted by least squares. It began with the one that moves furthest
        that way, or with one before that is at least half as steep.
        """
        indices = np.arange(since, len(self.steps))
        bins = np.array_split(indices, min(len(indices), _POINTS_FITTED))
        y = sign * np.array([self.means[rows].mean() for rows in bins])
        # What follows the largest move may be a recovery.
        y = y[: max((y - np.minimum.accumulate(y)).argmax() + 1, 2)]
        x = np.arange(len(y))
        basis = np.vstack([np.ones(len(y)), np.maximum(x - x[:, None], 0)])
        knots = np.transpose(np.triu_indices(len(y), 1))
        terms = np.column_stack([np.zeros(len(knots), int), np.ones(len(knots), int), 1 + knots])
        gram, moments = (basis @ basis.T)[terms[:, :, None], terms[:, None]], (basis @ y)[terms]
        weights = np.linalg.solve(gram + 1e-8 * np.eye(4), moments[..., None])[..., 0]
        best = (weights * moments).sum(1).argmax()
        corners = np.array([0, *knots[best], x[-1]])
        heights = (weights[best] @ basis[terms[best]])[corners]
        slopes = np.diff(heights) / np.maximum(np.diff(corners), 1)
        line = furthest = int(np.diff(heights).argmax())
        while line and slopes[line - 1] > slopes[furthest] / 2:
            line -= 1
        return int(bins[corners[line]][-1] + 1) if corners[line] else since


def _means(values: NDArray[Any], windows: Windows) -> NDArray[Any]:
    # A running sum would lose the small values that follow a huge one.
    sums = np.add.reduceat(np.append(values, 0), windows.ravel())[::2].reshape(windows.shape[:-1])
    return np.asarray(sums / (windows[..., 1] - windows[..., 0]))
