"""Ends the run with the table of ratios; a full run also rewrites the performance page."""

import math
from typing import Any

import pytest

from bench import report


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--publish", action="store_true", help="rewrite docs/performance.md")


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter: Any, exitstatus: int, config: Any) -> None:
    times: report.Times = {}
    for run in config._benchmarksession.benchmarks:
        case = run.extra_info["case"]
        times[case] = min([times.get(case, math.inf), *run.stats.data])
    if config.getoption("--publish") and exitstatus == 0:
        report.publish(times)
    terminalreporter.write_line(report.ratio_table(times))


def pytest_benchmark_group_stats() -> list[Any]:
    return []  # in place of pytest-benchmark's own long table
