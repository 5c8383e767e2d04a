"""Whether a peer computed what we did. If not, it is no peer."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import rlhf_kernels as rk

TOLERANCE = 1e-3  # of each number, or of a tenth of its array's root mean square if that is more
# In float32, a ratio within rounding of a clip's edge falls on either side of it.
OUTLIERS = 1e-5


class Masked(NamedTuple):
    """A padded result whose padding may hold anything."""

    values: Any
    mask: Any


def check_peers(calls: Mapping[str, Any], peers: Iterable[str]) -> None:
    """Run each of these contenders, and compare its result with that of "ours"."""
    for name in peers:
        found, expected = calls[name](), calls["ours"]()
        try:
            check(found, expected)
        except ValueError as error:
            raise ValueError(f"{name} disagrees with us on {error}") from None


def check(found: Any, expected: Any) -> None:
    """Each is a number, a list of them, an array of any kind, or a tuple of those."""
    for at, (theirs, ours) in enumerate(zip(_parts(found), _parts(expected), strict=True)):
        scale = np.sqrt(np.mean(ours**2))
        if theirs.shape != ours.shape or not scale > 0:
            raise ValueError(f"result {at}: sizes {theirs.size}, {ours.size}; scale {scale}")
        close = np.abs(theirs - ours) <= TOLERANCE * np.maximum(np.abs(ours), scale / 10)
        if (wrong := np.count_nonzero(~close)) > OUTLIERS * ours.size:
            raise ValueError(f"result {at}: {wrong} of {ours.size} numbers differ")


def _parts(result: Any) -> list[NDArray[np.float64]]:
    if isinstance(result, Masked):
        return [_parts(result.values)[0][_parts(result.mask)[0] != 0]]
    if isinstance(result, tuple):
        return [part for item in result for part in _parts(item)]
    if isinstance(result, rk.Ragged):
        result = result.values
    if hasattr(result, "detach"):
        result = result.detach().numpy()
    return [np.ravel(result).astype(np.float64)]
