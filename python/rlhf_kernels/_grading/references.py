"""A data set's reference answer, as the texts that would each be right."""

from __future__ import annotations

import math
from collections.abc import Mapping
from decimal import Decimal
from numbers import Rational, Real

import numpy as np

from rlhf_kernels._grading.compare.numerals import same_number
from rlhf_kernels._grading.extract.boxes import boxes


def alternatives(reference: object, name: str, index: int | None = None) -> tuple[str, ...]:
    """Trimmed, and without the missing ones."""
    reference = reference if type(reference) is str else targets(reference)
    if not isinstance(reference, (list, tuple, np.ndarray)):
        text = reference_text(reference, name, index)
        return (text,) if text else ()
    options = np.atleast_1d(reference) if isinstance(reference, np.ndarray) else reference
    return tuple(filter(None, [reference_text(option, name, index) for option in options]))


def targets(reference: object) -> object:
    """Search-R1's data keeps the alternatives in a dict."""
    return reference.get("target", reference) if isinstance(reference, Mapping) else reference


def reference_text(reference: object, name: str, index: int | None = None) -> str:
    """Empty if it is missing. `name` and `index` say where it came from."""
    if isinstance(reference, str):
        return (
            _unwrapped(reference) if "box" in reference or "#" in reference else reference.strip()
        )
    if reference is None:
        return ""
    if isinstance(reference, Decimal):
        return str(reference) if reference.is_finite() else ""
    if isinstance(reference, Real | np.bool_):
        # str() gives a float's shortest decimal, so that 0.1 means one tenth.
        return str(reference) if isinstance(reference, Rational) or math.isfinite(reference) else ""
    kind = type(reference).__name__
    if index is None:
        raise TypeError(f"{name} must be a string or a number, got {kind}")
    raise TypeError(
        f"{name} must hold strings, numbers, None or lists of those, got {kind} at response {index}"
    )


def _unwrapped(reference: str) -> str:
    """Several different boxes are one answer, such as an equation's roots."""
    found = boxes(reference)
    if not found:
        _, marker, ending = reference.strip().rpartition("####")
        return ending.strip() if marker and "\n" not in ending else reference.strip()
    filled = list(filter(None, found))
    is_one_number = filled and all(same_number(box, filled[-1]) for box in filled[:-1])
    return filled[-1] if is_one_number else ", ".join(filled)
