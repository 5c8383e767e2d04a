"""Fixtures that run the commands, files for them, and readers of what they write."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest


def write(rows, name="in.jsonl"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def records(text):
    return [json.loads(line) for line in text.splitlines()]


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)
        self.text = " ".join(self.text.split())
        self.charts = [tag["alt"].removeprefix("Chart: ") for tag in self.tags if "alt" in tag]

    def handle_starttag(self, tag, attributes):
        self.tags.append({"tag": tag, **dict(attributes)})

    def handle_data(self, data):
        self.text += data


def main(arguments):
    from rlhf_kernels.cli import main  # the kernels' tests also run without its dependencies

    return main(arguments)


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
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
