"""The manual's recipes for sampling and distillation, run so that a trainer can check them."""

from types import SimpleNamespace

import torch

import rlhf_kernels as rk
from tests.support.snippets import ROOT, snippets


def run_recipes():
    names = {"torch": torch, "rk": rk}
    for code in snippets(ROOT / "docs" / "algorithms.md", "## Sampling and distillation"):
        exec(code, names)
    return SimpleNamespace(**names)


def assert_same_with_gradients(ours, theirs, recipes):
    leaves = recipes.hidden, recipes.weight
    found, expected = (
        (x, *torch.autograd.grad(x.sum(), leaves, retain_graph=True)) for x in (ours, theirs)
    )
    assert all(x.any() for x in expected)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)
