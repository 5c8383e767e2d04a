"""The manual's snippets run, and its links lead somewhere."""

import re

import pytest

from tests.support.snippets import PAGES, ROOT, needs_a_trainer, run_snippets, snippets


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if snippets(page) and not needs_a_trainer(page)],
    ids=lambda page: page.name,
)
def test_snippets(page, tmp_path):
    done = run_snippets(page, tmp_path)
    assert done.returncode == 0, done.stderr


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not anchor or not target.exists():
        return target.exists()
    titles = re.findall(r"^#+ (.*)", prose(target), re.M)
    return anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"docs/(\w+\.md)", prose(ROOT / "README.md")))
    assert listed == {page.name for page in (ROOT / "docs").glob("*.md")}
