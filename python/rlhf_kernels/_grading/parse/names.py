"""What stands around an answer's value: the name that it is given to, and its variable's domain."""

from __future__ import annotations

import re

from rlhf_kernels._grading.parse.expressions import DECORATIONS, LETTERS
from rlhf_kernels._grading.parse.marks import NOT_NOUNS
from rlhf_kernels._grading.parse.tokens import TEXT

MAX_TOKENS = 20


def _either(tokens: frozenset[str]) -> str:
    return "(?:" + "|".join(map(re.escape, sorted(tokens))) + ")"


# These match tokens that are each followed by a space.
_WORD = rf"(?:{TEXT}?[A-Za-z]+|{_either(LETTERS)}) "
_SYMBOL = (
    rf"(?:(?:m )?{_either(DECORATIONS)} (?:\{{ {_WORD}\}} |{_WORD})|(?:{TEXT}\w+ ){{1,3}}|{_WORD})"
    r"(?:_ (?:\{ [^{}]*\} |\S+ ))?(?:' )*"
)
_MEMBER = rf"{_SYMBOL}(?:\( {_WORD}\) )?"
_NAME = re.compile(
    rf"(?P<name>{_SYMBOL}(?:\^ \{{ - 1 \}} )?)"
    rf"(?:\( (?P<parameters>\w+ (?:, \w+ )*|- \w+ |{_WORD})\) )?"
    rf"|\| {_SYMBOL}\| |\( {_MEMBER}(?:, {_MEMBER})+\) "
)
# These are the left of an equation, such as a hyperbola's.
_NOT_NAMES = re.compile(r"[xyz]{2,3}|\|[xy]\|")

_DOMAIN = re.compile(
    r"(?:, )?(?:, |\( |for (?:all |every |any |each |some |an? )?|\\forall |where )"
    r"(?:(?P<a>\S+) ∈ (?:\\mathbb )?(?:\{ )?(?P<set>[NZR]) (?:\} )?"
    r"|(?P<b>\S+) is an? (?:arbitrary )?(?P<noun>integer|real number|constant) "
    r"|(?:(?P<kind>(?:positive )?integer|real(?: number)?|constant)s? )?(?P<c>\S+) )(?:\) )?$"
)
_DOMAINS = {"Z": "integer", "N": "natural", "R": "real", "real number": "real", "constant": "real"}
_QUALIFIERS = frozenset(["for", TEXT + "for", "where", TEXT + "where", r"\forall", "∈"])


def read_name(tokens: list[str]) -> tuple[str, tuple[str, ...]] | None:
    """The name and its parameters, if the tokens are like x_1, f(x), |AB|, Area or (x, y)."""
    found = _NAME.fullmatch(" ".join(tokens) + " ")
    if not found or not NOT_NOUNS.isdisjoint(found[0].replace(TEXT, "").lower().split()):
        return None
    name = re.sub(f"[ {{}}{TEXT}]", "", found["name"] or found[0])
    parameters = tuple(filter(None, (found["parameters"] or "").replace(" ", "").split(",")))
    return None if _NOT_NAMES.fullmatch(name) else (name, parameters)


def without_domain(tokens: list[str]) -> tuple[list[str], str]:
    """Takes off an ending such as "for all real x" or ", k ∈ Z", if its variable came before."""
    if _QUALIFIERS.isdisjoint(tokens):
        return tokens, ""
    found = _DOMAIN.search(" ".join(tokens[-MAX_TOKENS:]).replace(TEXT, "") + " ")
    if not found or not (found["set"] or not _QUALIFIERS.isdisjoint(found[0].split())):
        return tokens, ""
    rest = tokens[: -len(found[0].split())]
    variable = found["a"] or found["b"] or found["c"]
    is_bound = any(variable in token for token in rest if token.isalpha()) and len(variable) == 1
    if not is_bound or found[0].count("(") != found[0].count(")"):
        return tokens, ""
    domain = found["set"] or found["noun"] or found["kind"] or "real"
    return rest, _DOMAINS.get(domain, domain)
