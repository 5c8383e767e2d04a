"""How one of our replacements hands a call back to its trainer."""

from __future__ import annotations

import math

from rlhf_kernels._call.options import number


class HandBack(Exception):
    """The trainer's own function is to run, for the reason that this states."""


def option(name: str, value: object, high: float = math.inf) -> float:
    """A setting from 0 to `high`, as the kernels need it. Trainers take any."""
    try:
        return number(name, value, 0.0, high)
    except (TypeError, ValueError) as error:
        raise HandBack(str(error)) from None
