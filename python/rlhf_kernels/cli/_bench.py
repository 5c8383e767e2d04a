"""`rlhf-kernels bench`: the kernels on this CPU, beside the memory limit, NumPy and torch."""

from __future__ import annotations

import argparse
import json
import sys
from typing import Any

import numpy as np

from rlhf_kernels._analysis.words import counted
from rlhf_kernels._bench import describing, suite, timing
from rlhf_kernels._bench.limit import LIMITS
from rlhf_kernels._extras import require

_LEGEND = (
    "A ratio is the other's time divided by ours, so more is better. At 1.00 of the memory limit,\n"
    "a kernel takes as long as a loop that only moves its bytes. A Head's limit is its matrix\n"
    "product. Python uses one thread, and so does NumPy, except for that product.\n"
    "After idle is our time when the call follows three seconds of rest, as a trainer's does.\n"
    "All results agreed with ours. Other busy processes distort the ratios on several threads."
)
_QUICK_LEGEND = (
    "\nThese small batches may fit in the cache, which lowers a kernel's share of the limit."
)


def run(flags: argparse.Namespace) -> None:
    try:
        # A submodule, since an uninstalled torch may leave an empty folder that still imports.
        require("torch.autograd", extra="torch", purpose="comparing")
        torch = sys.modules["torch"]
    except ImportError as error:
        torch = None
        _progress(f"leaving torch out: {error}")
    facts = describing.machine(*filter(None, (np, torch))) | {"quick": flags.quick}
    results = _measure(torch, flags.quick)
    if flags.json:
        rows = [
            {"workload": f"{title}, {counted(threads, 'thread')}", **result._asdict()}
            for (title, threads), result in results.items()
        ]
        print(json.dumps({"machine": facts, "rows": rows}, indent=2))
    else:
        legend = _LEGEND + _QUICK_LEGEND if flags.quick else _LEGEND
        print(describing.sentence(facts), _table(results), legend, sep="\n\n")


def _measure(torch: Any, quick: bool) -> dict[tuple[str, int], suite.Result]:
    results, counts = {}, timing.thread_counts()
    for number, workload in enumerate(suite.WORKLOADS, 1):
        size = workload.quick_size if quick else workload.size
        title = workload.title.format(size)
        _progress(f"[{number}/{len(suite.WORKLOADS)}] {title}")
        calls = workload.build(torch, size)
        for threads in counts:
            try:
                with timing.using_threads(threads, torch):
                    effort = timing.QUICK if quick else timing.FULL
                    idles = workload.writes_tokens and threads == counts[0]
                    results[title, threads] = suite.measure(calls, effort, idles=idles)
            except ValueError as error:
                raise ValueError(f"{title}, {counted(threads, 'thread')}: {error}") from None
        del calls  # before the next workload's data is made
    return results


def _progress(line: str) -> None:
    if sys.stderr:
        print(line, file=sys.stderr, flush=True)


def _table(results: dict[tuple[str, int], suite.Result]) -> str:
    found = {name: None for result in results.values() for name in result.against}
    names = sorted(found, key=lambda name: (name not in LIMITS, name == "Python"))

    def cell(name: str, ratio: float | None) -> str:
        unit = "" if name in LIMITS else "x"
        return "" if ratio is None else describing.ratio(ratio) + unit

    lines = [
        [
            title,
            str(threads),
            describing.duration(seconds),
            describing.duration(idle) if idle else "",
            *(cell(x, ratios.get(x)) for x in names),
        ]
        for (title, threads), (seconds, ratios, idle) in results.items()
    ]
    return describing.table(lines, ["workload", "threads", "time", "after idle", *names])
