"""The letter of a multiple-choice option at the start of an answer: (C), C) 12 or C. cosine."""

from __future__ import annotations

from rlhf_kernels._grading.parse.cursor import JOINTS, STOPS
from rlhf_kernels._grading.parse.expressions import is_numeral
from rlhf_kernels._grading.parse.tokens import TEXT
from rlhf_kernels._grading.parse.tree import CHOICES

# After these, the letter is part of a list or an expression, or is denied.
_CONTINUATIONS = (STOPS - {":", ","}) | {*"+*/^?!", "but", "maybe", "perhaps", "isn"}
_REFUTATIONS = frozenset(["not", "wrong", "incorrect"])


def leading_choice(tokens: list[str], spaced: set[int]) -> tuple[str, int]:
    """The letter, and where the option's text starts. None is found if that text offers another."""
    words = [token.lstrip(TEXT) for token in tokens]
    opened = int(words[0] == "(")
    letter, end = [*words, "", ""][opened : opened + 2]
    if len(letter) != 1 or letter.upper() not in CHOICES:
        return "", 0
    start = opened + 2 - (end == "(")
    text = words[start:]
    first = "".join(words[opened + 2 : opened + 3])
    is_word = len(first) > 2 and first.isalpha()
    if end == ")":
        # (a)(b + c) is a product.
        is_text = len(first) > 1 and first.isalpha() and start in spaced
        is_marked = letter.isupper() or is_text or not text
    elif opened or letter.islower():
        is_marked = False
    else:
        # A:B is a ratio, A - B a difference and F(2) a function's value.
        sets_off = {":": True, "—": True, "-": is_word, "(": is_word or is_numeral(first)}
        is_marked = end == "." or (sets_off.get(end, False) and start in spaced)
    return (letter, start) if is_marked and not _is_in_doubt(letter, text) else ("", 0)


def _is_in_doubt(letter: str, text: list[str]) -> bool:
    """Whether the text goes on with a list or an expression, denies it, or offers another."""
    if not text:
        return False
    verdict = text[1:3] if text[0] in ("is", "was") else text if len(text) == 1 else []
    others = {one.lower() if letter.islower() else one for one in CHOICES} - {letter}
    if text[0] in _CONTINUATIONS or not _REFUTATIONS.isdisjoint(verdict):
        return True
    if text[0] in ("Both", "Neither"):
        return False
    depth = 0
    for before, token, after in zip(["", *text], text, [*text[1:], ""], strict=False):
        depth += (token == "(") - (token == ")")
        # The C of (vitamin C) is no option.
        is_marked = (after == ")" and (before == "(" or not depth)) or (
            after in (".", ":") and not before.isalpha()
        )
        if token in others and (is_marked or before in (r"\or", "maybe", "perhaps")):
            return True
    return (others | {*JOINTS}).issuperset(text)
