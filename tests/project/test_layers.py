"""The layers of docs/architecture.md hold."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "python" / "rlhf_kernels"
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}
CPP_LAYERS = ["core", "objectives", "kernels", "bindings"]


def imports_of(path):
    """Also those inside functions and under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                full = f"{node.module}.{alias.name}"
                yield full if full in MODULES or alias.name == "_core" else node.module


def test_no_import_circle():
    graph = {name: set(imports_of(path)) for name, path in MODULES.items()}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("rlhf_kernels.ragged") < order.index("rlhf_kernels.kl")


def test_the_top_level_holds_only_public_modules():
    assert {path.name for path in PACKAGE.glob("_*.py")} == {
        "__init__.py",
        "__main__.py",
        "_platform.py",
    }


def test_the_extension_is_imported_through_the_package_which_sets_it_up():
    direct = re.compile(r"^(from|import) rlhf_kernels\._core\b", re.M)
    assert [name for name, path in MODULES.items() if direct.search(path.read_text("utf-8"))] == []


def test_only_the_array_layer_the_adapters_and_the_benchmark_use_torch():
    uses = re.compile(r"""^\s*(import|from) torch\b|["']torch["'.]""", re.M)
    users = {name for name, path in MODULES.items() if uses.search(path.read_text("utf-8"))}
    layers = {name.split(".")[1] for name in users - {"rlhf_kernels", "rlhf_kernels.cli._bench"}}
    assert layers == {"_arrays", "_platform", "integrations", "_bench"}


def test_commands_and_adapters_reach_the_extension_through_the_public_api():
    private = {"rlhf_kernels._core", "rlhf_kernels._call.run"}
    users = {name for name, path in MODULES.items() if private & set(imports_of(path))}
    assert "rlhf_kernels.kl" in users
    assert not {name.split(".")[1] for name in users - {"rlhf_kernels"}} & {
        "cli",
        "integrations",
        "distributed",
        "_report",
        "_rollouts",
        "_scoring",
    }


@pytest.mark.parametrize("layer", CPP_LAYERS)
def test_cpp_includes_nothing_from_above(layer):
    source = "".join(path.read_text("utf-8") for path in (ROOT / "cpp" / layer).iterdir())
    included = set(re.findall(r'#include "(\w+)/', source))
    assert layer in included
    assert included <= set(CPP_LAYERS[: CPP_LAYERS.index(layer) + 1])
    assert ("pybind11" in source) == (layer == "bindings")
    assert "py::detail" not in source
