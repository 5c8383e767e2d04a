"""A call that the last release took is still taken, with the same defaults.

`interface.json` has that release's names, parameters and flags: see tests/support/public.py. To
break one on purpose, change its line there, and give the upgrade step in the changelog.
"""

import json
from pathlib import Path

import pytest

from tests.support.public import interface

RELEASED = json.loads(Path(__file__).with_name("interface.json").read_text())


def breaks(old, new):
    """The parameters that are gone, moved or changed, and the new ones that a call must give."""
    in_order = old[: old.index("*")] if "*" in old else [x for x in old if not x.startswith("**")]
    moved = [x for at, x in enumerate(in_order) if new[at : at + 1] != [x]]
    needed = [x for x in new if x not in old and "=" not in x and x[0] not in "*-"]
    return sorted({*moved, *needed, *(x for x in old if x not in new and x != "*")})


def test_names_parameters_and_flags_hold():
    now = interface()
    assert RELEASED.keys() - now.keys() == set()
    assert {name: x for name, old in RELEASED.items() if (x := breaks(old, now[name]))} == {}


@pytest.mark.parametrize(
    ("new", "broken"),
    [
        ("x y=1 * mask=None", ""),
        ("x y=1 z=2 * ranks=1 mask=None", ""),
        ("x y=2 * mask=None", "y=1"),
        ("x z=0 y=1 * mask=None", "y=1"),
        ("x * y=1 mask=None", "y=1"),
        ("x y=1 * keep=None", "mask=None"),
        ("x y=1 * beta mask=None", "beta"),
    ],
)
def test_what_counts_as_a_break(new, broken):
    assert breaks(["x", "y=1", "*", "mask=None"], new.split()) == broken.split()
