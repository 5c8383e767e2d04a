"""The layers of docs/architecture.md hold, also through what a module imports indirectly."""

import ast
import functools
import graphlib
import re

import pytest

from tests.support.fresh import output_of
from tests.support.snippets import ROOT

PACKAGE = ROOT / "python" / "rlhf_kernels"
# By their names within the package, whose own is "".
SOURCES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix("__init__").strip("."): (
        path.read_text("utf-8")
    )
    for path in PACKAGE.rglob("*.py")
}
HOMES = {
    name: module
    for module, name in re.findall(
        r"from \.(\w+) import (\w+)", (PACKAGE / "__init__.pyi").read_text()
    )
}
# From the bottom. Those on one line may not use each other.
LAYERS = [
    ["_typing", "_platform", "_extras"],
    [""],  # `__init__.py`, which every import runs
    ["_torch"],
    ["_export"],
    ["_ragged"],
    ["_call"],
    ["_logits"],
    ["_grading.parse"],
    ["_grading.compare"],
    ["_grading.extract"],
    ["_grading.chat"],
    ["_grading"],
    ["_rollouts"],
    ["_logs"],
    ["public"],
    ["_analysis"],
    ["_report", "_bench", "integrations"],
    ["cli"],
    ["__main__"],
]
HEIGHTS = {layer: height for height, layers in enumerate(LAYERS) for layer in layers}
CPP_LAYERS = [f"core/{x}" for x in ("runtime", "simd", "tiles", "targets", "operands", "loop")]
CPP_LAYERS += ["objectives", "kernels", "bindings"]


def layer_of(module):
    folders = [x for x in HEIGHTS if module == x or module.startswith(f"{x}.")]
    return max(folders, key=len) if folders or module.startswith("_") else "public"


def named_in(source):
    """The dotted names that it imports anywhere, also by a call, or reaches through `rk.`."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute):
            yield re.sub(r"^rk\.", "rlhf_kernels.", ast.unparse(node))
        elif isinstance(node, ast.Call) and "import" in ast.unparse(node.func):
            yield from (str(x.value) for x in node.args if isinstance(x, ast.Constant))


@functools.cache
def uses(source):
    return sorted(set(modules_named_in(source)))


def modules_named_in(source):
    for name in named_in(source):
        if found := re.fullmatch(r"rlhf_kernels\.([\w.]+)", name):
            module = HOMES.get(found[1].partition(".")[0], found[1])
            while module and module not in SOURCES:
                module = module.rpartition(".")[0]
            if module:
                yield module


def chains_upwards(sources):
    """For each module, the shortest chain of imports to one that is not below it or beside it."""
    graph = {module: uses(source) for module, source in sources.items()}
    for start in graph:
        own, chains = layer_of(start), [[start]]
        for chain in chains:
            if (layer := layer_of(chain[-1])) != own and HEIGHTS[layer] >= HEIGHTS[own]:
                yield " -> ".join(chain)
                break
            seen = {each[-1] for each in chains}
            chains += [[*chain, module] for module in graph[chain[-1]] if module not in seen]


def test_each_layer_uses_only_those_below_it():
    assert list(chains_upwards(SOURCES)) == []


@pytest.mark.parametrize(
    "line",
    [
        "from rlhf_kernels.kl import token_kl",
        "from rlhf_kernels import token_kl",
        "def late(): import rlhf_kernels.kl",
        "rk.token_kl(a, b)",
        "importlib.import_module('rlhf_kernels.kl')",
    ],
)
def test_an_import_upwards_is_seen_however_it_is_written(line):
    chains = list(chains_upwards(SOURCES | {"_torch.private": line}))
    assert "_torch.jagged -> _torch.memory -> _torch.private -> kl" in chains


def test_importing_a_layer_loads_none_above_it():
    """This sees what the source does not show, such as a parent's `__init__.py`."""
    need_torch = ("_torch.autograd", "_torch.collective", "_torch.tile_kernels", "distributed")
    modules = [
        x
        for x in SOURCES
        if x and x not in need_torch and HEIGHTS[layer_of(x)] <= HEIGHTS["_rollouts"]
    ]
    modules.sort(key=lambda module: HEIGHTS[layer_of(module)])
    code = f"""
        import importlib, sys
        for module in {modules}:
            importlib.import_module("rlhf_kernels." + module)
            print(*(name[13:] for name in sys.modules if name.startswith("rlhf_kernels.")))
        assert "torch" not in sys.modules
    """
    with_code = {module for module, source in SOURCES.items() if ast.parse(source).body[1:]}
    for module, loaded in zip(modules, output_of(code).splitlines(), strict=True):
        assert (
            max(HEIGHTS[layer_of(x)] for x in {module} | with_code & {*loaded.split()})
            == HEIGHTS[layer_of(module)]
        )


def test_no_import_circle():
    graph = {module: set(uses(source)) - {module} for module, source in SOURCES.items()}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("groups") < order.index("evaluation")


def modules_with(pattern):
    return {module for module, source in SOURCES.items() if re.search(pattern, source, re.M)}


def test_the_extension_is_imported_through_the_package_which_sets_it_up():
    assert modules_with(r"^(from|import) rlhf_kernels\._core\b") == set()


def test_who_knows_torch():
    users = modules_with(r"""^\s*(import|from) torch\b|["']torch["'.]""") - {"", "cli._bench"}
    assert set(map(layer_of, users)) == {"_torch", "_platform", "integrations", "_bench"}


def test_torchs_private_names_stand_in_one_file():
    private = r"""\b(torch|Tensor|tensor)("\])?(\.\w+)*\._(?!_)|torch\.fx\.experimental"""
    asked = r"""[gh][ea][ts]attr\([^,]+, "_(?!_|is_gil)|\["_[a-z]"""
    assert modules_with(private) == {"_torch.private"}
    assert modules_with(asked) == {"_torch.private", "controllers", "integrations.trl._reward"}


def test_the_reader_knows_no_flag():
    assert not {"_rollouts", "_logs"} & set(map(layer_of, users := modules_with(r"(?<!-)--[a-z]")))
    assert "cli._arguments" in users


@pytest.mark.parametrize("layer", CPP_LAYERS)
def test_cpp_includes_nothing_from_above(layer):
    source = "".join(path.read_text("utf-8") for path in (ROOT / "cpp" / layer).iterdir())
    included = set(re.findall(r'#include "(.+)/', source))
    assert layer in included
    assert included <= set(CPP_LAYERS[: CPP_LAYERS.index(layer) + 1])
    assert ("pybind11" in source) == (layer == "bindings")
    assert "py::detail" not in source


def test_the_tests_mirror_the_package_and_need_no_benchmark():
    tests = {path.relative_to(ROOT / "tests"): path for path in (ROOT / "tests").rglob("*.py")}
    for name, path in tests.items():
        assert not re.search(r"^\s*(from|import) bench\b", path.read_text("utf-8"), re.M), name
        if name.parts[0] not in ("cpp", "project", "released", "support"):
            assert (PACKAGE / name.parent).is_dir(), name
        if len(name.parts) == 1 and name.stem.startswith("test_"):
            assert {topic := name.stem.split("_")[1], f"_{topic}"} & SOURCES.keys(), name
