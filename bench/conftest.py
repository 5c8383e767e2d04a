"""Ends the run with its tables; a full run also rewrites the data file and the pictures."""

from typing import Any

import pytest

from bench import report
from bench.samples import Results

RESULTS = Results()


@pytest.fixture
def results() -> Results:
    return RESULTS


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--publish", action="store_true", help="rewrite the results and their page")


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter: Any, exitstatus: int, config: Any) -> None:
    if config.getoption("--publish") and exitstatus == 0:
        report.publish(RESULTS)
    terminalreporter.write_line(report.printout(RESULTS))
