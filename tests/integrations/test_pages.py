import pytest

from tests.support.snippets import PAGES, needs_a_trainer, run_snippets


@pytest.mark.parametrize("page", list(filter(needs_a_trainer, PAGES)), ids=lambda page: page.name)
def test_snippets(page, tmp_path):
    done = run_snippets(page, tmp_path)
    assert done.returncode == 0, done.stderr
