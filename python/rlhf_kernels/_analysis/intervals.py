"""The uncertainty of a mean of shares."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Z = 1.96


def interval(shares: NDArray[Any]) -> tuple[float, float]:
    """A 95% interval for the mean of independent values from 0 to 1.

    It is the normal one after about two values of 0 and two of 1 are added, which keeps it from
    shrinking to a point where all agree. On 0s and 1s this is Agresti and Coull's.
    """
    count = len(shares) + _Z**2
    centre = (shares.sum() + _Z**2 / 2) / count
    variance = (np.square(shares).sum() + _Z**2 / 2) / count - centre**2
    margin = _Z * math.sqrt(variance / count)
    return max(0.0, float(centre - margin)), min(1.0, float(centre + margin))
