"""The names, kinds and defaults of a function's parameters, as text."""

from __future__ import annotations

import ast
import functools
import importlib.util
import inspect
from pathlib import Path


def of_function(function: object) -> str:
    if not callable(function):
        return "nothing"
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def in_source(module: str, name: str) -> str | None:
    """Of a function in a module that is not imported yet, or None if only importing can tell."""
    package, *rest = module.split(".")
    spec = importlib.util.find_spec(package)
    origin = Path(spec.origin or "") if spec else Path()
    path = origin.parent.joinpath(*rest).with_suffix(".py")
    return _declared(path).get(name) if path.is_file() else None


@functools.cache
def _declared(path: Path) -> dict[str, str]:
    found = {}
    for node in ast.parse(path.read_bytes(), path).body:
        if isinstance(node, ast.FunctionDef):
            defaults = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
            for part in ast.walk(node.args):
                if isinstance(part, ast.arg):
                    part.annotation = None
            if all(isinstance(default, ast.Constant) for default in defaults):
                found[node.name] = f"({ast.unparse(node.args)})"
    return found
