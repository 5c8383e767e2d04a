"""The manual's snippets run, and it covers every public name."""

import doctest
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import rlhf_kernels as rk
from tests.snippets import PAGES, ROOT, needs_a_trainer, run_snippets, snippets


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


def test_docstring_examples():
    names = [info.name for info in pkgutil.iter_modules(rk.__path__) if info.name[0] != "_"]
    results = [doctest.testmod(importlib.import_module(f"rlhf_kernels.{name}")) for name in names]
    assert sum(result.attempted for result in results) > 25
    assert sum(result.failed for result in results) == 0


def exported(relative):
    source = (Path(rk.__file__).parent / relative).read_text(encoding="utf-8")
    return re.findall(r'"(\w+)"', re.search(r"__all__ = \[(.*?)\]", source, re.S)[1])


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    code = " ".join(re.findall(r"`([^`]+)`", reference))
    names = [*rk.__all__, *exported("distributed.py")]
    for adapter in ("trl.py", "slime.py", "verl/__init__.py", "openrlhf/__init__.py"):
        names += exported(f"integrations/{adapter}")
    for public in (rk.Ragged, rk.ThresholdController):
        names += [name for name in dir(public) if name[0] != "_"]
    assert [name for name in names if not re.search(rf"\b{name}\b", code)] == []
    for name in rk.__all__:
        if callable(getattr(rk, name)):
            signature = re.search(rf"`{name}\(([^`]*)`", reference)[1]
            parameters = inspect.signature(getattr(rk, name)).parameters
            assert [x for x in parameters if not re.search(rf"\b{x}\b", signature)] == [], name
