"""verl's console output as records: its lines of metrics, and nothing else that it printed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TextIO

from rlhf_kernels._rollouts.chunk import Record, RolloutError, numbered_lines

# A line of metrics, or Ray's "(name pid=7)". In JSON a quote comes before either.
_SIGN = re.compile(r'^[^"\n]{,200}?(step:\d+ - \S+:|\(\w+ pid=\d)', re.M)
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_STEP = re.compile(r"(?<![\w/])step:(\d+)(?= - )")
# NumPy and torch print np.float64(0.5) and tensor(0.5). A progress bar may follow with no break.
_METRIC = re.compile(r"([^:]+):(?:[\w.]+\()?(-?(?:\d+\.?\d*(?:e[+-]?\d+)?|nan|inf))")


def is_console(head: str) -> bool:
    return bool(_SIGN.search(head))


def console_records(text: TextIO, name: str) -> Iterator[Record]:
    found = False
    for number, line in numbered_lines(text, name):
        if "step:" in line and (step := _STEP.search(line := _COLOUR.sub("", line))):
            metrics = filter(None, map(_METRIC.match, line[step.end() :].split(" - ")))
            found = True
            row = {m[1]: float(m[2]) for m in metrics} | {"step": step[1]}
            yield f"{name}: line {number}", len(line), row
    if not found:
        raise RolloutError(f"{name}: is a console's output, but has no line 'step:N - key:value'")
