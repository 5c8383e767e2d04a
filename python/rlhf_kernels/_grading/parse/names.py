"""What stands around an answer's value: its name, the working before it, its variable's domain."""

from __future__ import annotations

import itertools
import re

from rlhf_kernels._grading.parse.cursor import CLOSERS, JOINTS, OPENERS, RELATIONS
from rlhf_kernels._grading.parse.expressions import DECORATIONS, LETTERS, is_numeral
from rlhf_kernels._grading.parse.marks import DENIALS, NOT_NOUNS, changes_a_number
from rlhf_kernels._grading.parse.tokens import TEXT

MAX_TOKENS = 20


def _either(tokens: frozenset[str]) -> str:
    return "(?:" + "|".join(map(re.escape, sorted(tokens))) + ")"


# These match tokens that are each followed by a space.
_WORD = rf"(?:{TEXT}?[A-Za-z]+|{_either(LETTERS)}) "
_SYMBOL = (
    rf"(?:(?:m )?{_either(DECORATIONS)} (?:\{{ {_WORD}\}} |{_WORD})|(?:{TEXT}\w+ ){{1,3}}"
    rf"|(?:\\[Dd]elta )?{_WORD})"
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


_REASONS = ("since", "because", "when", "for", "as")
_INFERENCES = frozenset(["⇒", "→", "so", "thus", "hence", "therefore", "giving", "gives"])


def read_name(tokens: list[str]) -> tuple[str, tuple[str, ...]] | None:
    """The name and its parameters, if the tokens are like x_1, f(x), |AB|, Area or (x, y)."""
    found = _NAME.fullmatch(" ".join(tokens) + " ")
    if not found or not NOT_NOUNS.isdisjoint(found[0].replace(TEXT, "").lower().split()):
        return None
    name = re.sub(f"[ {{}}{TEXT}]", "", found["name"] or found[0])
    parameters = tuple(filter(None, (found["parameters"] or "").replace(" ", "").split(",")))
    return None if _NOT_NAMES.fullmatch(name) else (name, parameters)


def value_start(tokens: list[str]) -> int:
    """Where the value starts, after the last step of some working or what it is said of; else 0."""
    words = [token.lstrip(TEXT).lower() for token in tokens]
    depths = itertools.accumulate((token in OPENERS) - (token in CLOSERS) for token in tokens)
    outer = [index for index, depth in enumerate(depths) if not depth]
    if steps := [index for index in outer if words[index] in _INFERENCES]:
        before, after = words[: steps[-1]], words[steps[-1] :]
        # p ⇒ q is a formula of logic, and x → 0 a limit.
        is_working = not RELATIONS.isdisjoint(before) or any(map(is_numeral, before))
        is_limit = after[0] == "→" and "=" not in after
        is_cases = len(steps) > 1 and "=" not in after and "," in words[steps[0] : steps[-1]]
        return steps[-1] + 1 if is_working and not is_limit and not is_cases else 0
    end = next((index for index in outer if words[index] in ("=", "≈", ":", "is")), 0)
    subject = {words[index] for index in outer if index < end}
    is_prose = all(map(str.isalpha, subject))
    is_unsolved = not subject.isdisjoint("xy") and any(map(is_numeral, subject))
    is_first_of_list = "=" in words[end + 1 :] and any(words[index] in JOINTS for index in outer)
    if is_unsolved or is_first_of_list or not subject.isdisjoint([*DENIALS, *JOINTS, *RELATIONS]):
        return 0
    return end + 1 if end and (is_prose or words[end] in "=≈") else 0


def without_remark(tokens: list[str]) -> tuple[list[str], str]:
    """Takes off words in brackets at the end, such as "(since n is odd)", that change no value."""
    if tokens[-1] != ")":
        return tokens, ""
    depths = itertools.accumulate((token == ")") - (token == "(") for token in reversed(tokens))
    start = len(tokens) - 1 - next((at for at, depth in enumerate(depths) if not depth), 0)
    remark = [token.lstrip(TEXT).lower() for token in tokens[start + 1 : -1]]
    first = remark[0] if remark else ""
    is_plain = not any(map(changes_a_number, remark)) and (
        first in ("at", "by") or (len(first) > 3 and all(map(str.isalpha, remark)))
    )
    is_remark = (is_plain or first in _REASONS) and {*DENIALS, r"\or"}.isdisjoint(remark)
    return (tokens[:start], " ".join(remark)) if start and is_remark else (tokens, "")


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
