"""The manual's recipes, run so that a trainer can check them."""

from types import SimpleNamespace

import torch

from tests.support.snippets import ROOT, snippets


def run_recipes():
    names = {}
    for code in snippets(ROOT / "docs" / "algorithms.md"):
        exec(code.replace('"examples/', f'"{ROOT}/examples/'), names)
    return SimpleNamespace(**names)


def assert_same_with_gradients(ours, theirs, recipes, *leaves):
    leaves = leaves or (recipes.hidden, recipes.weight)
    found, expected = (
        (x, *torch.autograd.grad(x.sum(), leaves, retain_graph=True)) for x in (ours, theirs)
    )
    assert all(x.any() for x in expected)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)
