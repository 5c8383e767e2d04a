"""The manual's snippets run, and its links lead somewhere."""

import re

import pytest

from tests.support.snippets import PAGES, needs_a_trainer, run_snippets, snippets


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if snippets(page) and not needs_a_trainer(page)],
    ids=lambda page: page.name,
)
def test_snippets(page, tmp_path):
    done = run_snippets(page, tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
