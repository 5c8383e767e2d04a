"""Every public name is explained in its docstring and in the reference, and every example runs."""

import ast
import doctest
import importlib
import inspect
import re
from pathlib import Path

import pytest

import rlhf_kernels as rk
from tests.support import public
from tests.support.snippets import ROOT

PACKAGE = Path(rk.__file__).parent
# Found in the source, since importing every module would install adapters and start the command.
EXAMPLES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): n
    for path in sorted(PACKAGE.rglob("*.py"))
    if (n := len(re.findall(r"^\s*>>> ", path.read_text("utf-8"), re.M)))
}


PUBLIC = dict(public.names())
CALLABLES = {name: value for name, value in PUBLIC.items() if callable(value)}


def arguments(value):
    if inspect.isclass(value) and issubclass(value, dict):
        return list(value.__annotations__)
    return [name for name in inspect.signature(value).parameters if name != "self"]


def is_result(value):
    return inspect.isclass(value) and issubclass(value, (tuple, dict))


@pytest.mark.parametrize("module", EXAMPLES)
def test_examples(module):
    loaded, runner = importlib.import_module(module), doctest.DocTestRunner()
    # doctest's own finder would skip Ragged, which gives another module as its own.
    for node in ast.walk(ast.parse(inspect.getsource(loaded))):
        if isinstance(node, (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)) and (
            text := ast.get_docstring(node)
        ):
            runner.run(
                doctest.DocTestParser().get_doctest(text, vars(loaded), node.name, module, 0)
            )
    assert (runner.failures, runner.tries) == (0, EXAMPLES[module])


@pytest.mark.parametrize("name", CALLABLES)
def test_arguments_and_result_are_explained(name):
    value = CALLABLES[name]
    text = inspect.cleandoc(value.__doc__)
    sections = dict(re.findall(r"^(\w+):\n((?:    .*\n?)+)", text, re.M))
    listed = sections.get("Attributes" if is_result(value) else "Args", "")
    assert re.findall(r"^    (\w+): \S", listed, re.M) == arguments(value)
    if not inspect.isclass(value) and value.__annotations__["return"] not in (None, "None"):
        assert "Returns" in sections or text.startswith("Return ")


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    reference = re.sub(r"```.*?```", "", reference, flags=re.S)
    code = " ".join(re.findall(r"`([^`]+)`", reference))
    assert [x for x in PUBLIC if not re.search(rf"\b{x.rpartition('.')[2]}\b", code)] == []
    for name in rk.__all__:
        if callable(value := getattr(rk, name)):
            signature = re.search(rf"`{name}\(([^`]*)`", reference)[1]
            assert [x for x in arguments(value) if not re.search(rf"\b{x}\b", signature)] == [], (
                name
            )
