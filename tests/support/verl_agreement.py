"""Whether a step with the adapter stored and logged what verl alone does."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import torch

from tests.support.verl_trainer import Outcome

# verl leaves the leftovers of its scans on their masked tokens, where we have 0.
_ONLY_VALID = ("advantages", "returns")
# verl takes their squares as mean(w²) - mean(w)² in float32, which is good to a few ulps of 1.
_ONE_PASS_STD = re.compile(r"rollout_(is|rs)_(.*_)?(?<!seq_)std$")


def check_metrics(ours: Mapping[str, Any], theirs: Mapping[str, Any], tolerance: float) -> None:
    """The same names and types. Many are float32 differences of numbers near 1."""
    if unlike := {(k, type(x)) for k, x in ours.items()} ^ {
        (k, type(x)) for k, x in theirs.items()
    }:
        raise AssertionError(f"metrics on one side only: {unlike}")
    found, expected = ({name: float(x) for name, x in each.items()} for each in (ours, theirs))
    for name in filter(_ONE_PASS_STD.search, ours):
        if abs(found[name] ** 2 - expected[name] ** 2) < 1e-6:
            found[name] = expected[name]
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance / 20, equal_nan=True)


def check_outcome(ours: Outcome, theirs: Outcome, tolerance: float) -> None:
    if _layout(ours) != _layout(theirs):
        raise AssertionError("the rows differ in their order, their columns or their lengths")
    torch.testing.assert_close(
        _columns(ours), _columns(theirs), rtol=tolerance, atol=tolerance, equal_nan=True
    )
    check_metrics(ours.metrics, theirs.metrics, tolerance)


def _layout(outcome: Outcome) -> list[tuple[str, dict[str, Any]]]:
    """Rows of padding get a random uid."""
    return [
        (
            key.partition("_")[2] if key.startswith("pad") else key,
            {name: (type(x), getattr(x, "shape", None)) for name, x in row.items()},
        )
        for key, row in outcome.rows.items()
    ]


def _columns(outcome: Outcome) -> dict[str, torch.Tensor]:
    rows = list(outcome.rows.values())
    names = {name for row in rows for name, x in row.items() if isinstance(x, torch.Tensor)}
    columns = {name: torch.cat([row[name] for row in rows if name in row]) for name in names}
    return columns | {name: columns[name][columns["response_mask"] != 0] for name in _ONLY_VALID}
