import re
from pathlib import Path

import pytest

from rlhf_kernels.cli import main
from tests.support.commands import Page


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    """Returns standard output, and keeps standard error as `run.said`."""

    def run(*arguments):
        assert main(list(map(str, arguments))) == 0
        out, run.said = capsys.readouterr()
        return out

    return run


@pytest.fixture
def refusal(capsys):
    def refusal(*arguments):
        assert main(list(map(str, arguments))) == 1
        out, err = capsys.readouterr()
        assert (out, err.count("\n")) == ("", 1)
        return err

    return refusal


@pytest.fixture
def report(run):
    def report(*arguments):
        summary = re.sub(" +", " ", run("report", *arguments, "-o", "out.html"))
        return summary, Page(Path("out.html").read_text(encoding="utf-8"))

    return report


@pytest.fixture
def summary_of(report, monkeypatch):
    """The report's summary, for the many cases of one rule: drawing takes most of the time."""
    monkeypatch.setattr("rlhf_kernels._report.charts.to_data_uri", lambda *_: "")
    return lambda *arguments: report(*arguments)[0]
