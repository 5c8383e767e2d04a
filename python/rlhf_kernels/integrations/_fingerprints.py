"""Fingerprints of a trainer's functions, by which we know the code that we have tested."""

from __future__ import annotations

import ast
import functools
import hashlib
import inspect
import warnings
from collections.abc import Collection, Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

_CONSTANTS = (int, float, str, set, frozenset)
# They say nothing about what the code computes, or depend on the version of Python.
_IGNORED_FIELDS = {"annotation", "returns", "type_comment", "kind", "ctx"}


class _Body(NamedTuple):
    digest: str
    mentions: list[tuple[str, ...]]  # dotted names that may be global


def reach(roots: Mapping[str, object], ignored: Collection[str] = ()) -> dict[str, object]:
    """`roots`, and by name the functions and constants of their own package that they use.

    It follows global names and the attributes of modules, as they are bound right now. It cannot
    see which method a call on an object reaches. It stops at the names in `ignored`.
    """
    found: dict[str, object] = {}
    pending = list(roots.items())
    while pending:
        name, value = pending.pop()
        value = _undecorated(value)
        while found.get(name, value) is not value:  # two things of one name
            name += "'"
        if name not in found and name not in ignored:
            found[name] = value
            if isinstance(value, FunctionType):
                pending.extend(_used_by(value))
    return found


def fingerprints(roots: Mapping[str, object], ignored: Collection[str] = ()) -> dict[str, str]:
    """Comments, docstrings, annotations and layout do not count."""
    return {name: _fingerprint(value) for name, value in reach(roots, ignored).items()}


def source(value: object) -> str:
    """Of something that `reach` found. It is empty if Python has no source for it."""
    if isinstance(value, FunctionType):
        return _source(value.__code__)
    if isinstance(value, (set, frozenset)):
        return repr(sorted(value, key=repr))
    return repr(value) if isinstance(value, _CONSTANTS) else ""


def _fingerprint(value: object) -> str:
    if not isinstance(value, FunctionType):
        return _digest(source(value))
    # The function holds its defaults, so they can change while its code stays the same.
    defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
    return ",".join([_body(value.__code__).digest, *map(source, defaults)])


def _undecorated(value: Any) -> object:
    """Looks through our own wrappers and torch's. Anyone else's is an edit, as are new defaults."""
    while (
        isinstance(value, FunctionType)
        and _package(value.__globals__) in ("rlhf_kernels", "torch")
        and hasattr(value, "__wrapped__")
        and not value.__defaults__
    ):
        value = value.__wrapped__
    return value


def _package(names: Mapping[str, Any]) -> str:
    return str(names.get("__name__")).partition(".")[0]


def _used_by(function: FunctionType) -> Iterator[tuple[str, object]]:
    package = _package(function.__globals__)
    for dotted in _body(function.__code__).mentions:
        names = function.__globals__
        for name in dotted:
            value = _undecorated(names.get(name))
            if not isinstance(value, ModuleType) or _package(names := vars(value)) != package:
                break
        if isinstance(value, _CONSTANTS) or (
            isinstance(value, FunctionType) and _package(value.__globals__) == package
        ):
            yield name, value


def _source(code: CodeType) -> str:
    """It is empty unless the file still compiles to this code."""
    try:
        is_current = code in _compiled("".join(inspect.findsource(code)[0]))
        return inspect.getsource(code) if is_current else ""
    except (OSError, SyntaxError):
        return ""


@functools.cache
def _compiled(text: str) -> list[CodeType]:
    """A module's code, and all that is nested in it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # its import has shown them
        found = [compile(text, "", "exec", dont_inherit=True)]
    for code in found:
        found.extend(inner for inner in code.co_consts if isinstance(inner, CodeType))
    return found


@functools.cache
def _body(code: CodeType) -> _Body:
    text = _source(code)
    try:
        tree = ast.parse("if True:\n" + text if text[:1].isspace() else text)
    except SyntaxError:  # the line of a lambda
        return _Body("", [])
    mentions = {
        tuple(ast.unparse(node).split("."))
        for node in ast.walk(tree)
        if isinstance(node, (ast.Name, ast.Attribute))
    }
    maybe_global = sorted(dotted for dotted in mentions if dotted[0] not in code.co_varnames)
    return _Body(_digest(ascii(_essence(tree))), maybe_global)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _essence(node: object) -> object:
    """Unlike `ast.dump`, it is the same in every version of Python."""
    if isinstance(node, list):
        return [_essence(item) for item in node if not _is_only_text(item)]
    if not isinstance(node, ast.AST):
        return node
    return type(node).__name__, [
        (name, _essence(value))
        for name, value in ast.iter_fields(node)
        if name not in _IGNORED_FIELDS and value is not None and value != []
    ]


def _is_only_text(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
