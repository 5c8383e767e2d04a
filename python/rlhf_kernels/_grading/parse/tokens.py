"""Turns LaTeX, plain text and Unicode into one spelling: a list of tokens.

A token is a numeral, a run of letters, a LaTeX command or a sign. Letters that were set as text
start with `TEXT`.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from rlhf_kernels._grading.parse.rewriting import rewritten
from rlhf_kernels._grading.parse.tree import Unreadable

MAX_TOKENS = 400
TEXT = "\0"

TRIGONOMETRY = ("sin", "cos", "tan", "cot", "sec", "csc")
FUNCTIONS = (
    *TRIGONOMETRY,
    *(f"arc{name}" for name in TRIGONOMETRY),
    *("sinh", "cosh", "tanh", "exp", "ln", "log", "lg", "abs", "floor", "ceil"),
)

_SYNONYMS = {
    "-": "\N{MINUS SIGN} \N{EN DASH} \N{HYPHEN}",
    "*": r"\cdot \times \ast × · ⋅ ∙ • ∗",
    "/": "⁄ ∕",
    "^": "**",
    "=": r"== \equiv",
    "<": r"\lt",
    ">": r"\gt",
    "≤": r"\le \leq \leqslant \leqq <= ⩽ ≦",
    "≥": r"\ge \geq \geqslant \geqq >= ⩾ ≧",
    "≠": r"\ne \neq !=",
    "≈": r"\approx",
    "⇒": r"\Rightarrow \Longrightarrow \implies \Leftrightarrow \iff \therefore ⟹ ⇔ ∴ =>",
    "→": r"\to \rightarrow \longrightarrow",
    "±": r"\pm +/-",
    "∓": r"\mp",
    "∈": r"\in",
    "°": r"\circ \degree \textdegree ∘",
    "%": r"\%",
    ",": "、",
    ":": r"\colon ∶",
    "|": r"\vert \lvert \rvert \mid ∣",
    "'": r"\prime ′ ’",
    ".": "。",
    "[": r"\lbrack",
    "]": r"\rbrack",
    r"\{": r"\lbrace",
    r"\}": r"\rbrace",
    r"\$": r"\textdollar",
    "€": r"\euro",
    "£": r"\pounds",
    r"\frac": r"\dfrac \tfrac \cfrac \nicefrac",
    r"\binom": r"\dbinom \tbinom",
    r"\sqrt": "√",
    r"\infty": "∞",
    r"\cup": r"∪ \bigcup",
    r"\cap": r"∩ \bigcap",
    r"\setminus": r"\backslash \smallsetminus ∖",
    r"\emptyset": r"\varnothing ∅",
    r"\or": r"\lor \vee 或",
    r"\and": r"\land \wedge 和 且",
    r"\angle": "∠",
    r"\triangle": "△",
    r"\overline": r"\bar",
    r"\vec": r"\overrightarrow",
    r"\dots": r"\ldots \cdots",
    r"\phi": r"\varphi",
    r"\epsilon": r"\varepsilon",
    r"\langle": "⟨",
    r"\rangle": "⟩",
    r"\lfloor": "⌊",
    r"\rfloor": "⌋",
    r"\lceil": "⌈",
    r"\rceil": "⌉",
}
_BLANK, _SIZE, _STYLE, _PROSE = "blank", "size", "style", "prose"
_LAYOUT = {
    _BLANK: r"$ ~ \( \) \[ \] \, \; \: \! \quad \qquad \thinspace \displaystyle \textstyle \rm \bf "
    r"\large \Large",
    _SIZE: r"\left \right \middle \big \Big \bigg \Bigg \bigl \bigr \Bigl \Bigr \biggl \biggr",
    _STYLE: r"\mathbf \boldsymbol \bm \mathit \boxed \fbox \underline",
    _PROSE: r"\text \textbf \textit \textrm \textsf \textnormal \mbox \mathrm \emph "
    r"\operatorname \units \texttt \mathsf",
}
# What each piece of the text stands for, where that is not itself.
_MEANINGS = {
    **{piece: token for token, pieces in (_SYNONYMS | _LAYOUT).items() for piece in pieces.split()},
    **{"\\" + space: _BLANK for space in " \n\t"},
    **{name: "\\" + name for name in (*FUNCTIONS, "sqrt", "pi", "or", "and") if name != "sec"},
    **{name: rf"\arc{name[1:]}" for name in ("asin", "acos", "atan")},
    **dict.fromkeys(["inf", "infinity", "Infinity", "infty"], r"\infty"),
    **{"OR": r"\or", "AND": r"\and"},
}
# Without a bracket after them, these are units or words.
_CALLS = ("sec", "min", "max")

_PIECE = re.compile(
    r"(\s*)((?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3}(?![0-9]))?"
    r"|(?:sin|cos|tan|ln)(?=[xA-C]\b)|[A-Za-zÀ-ÖØ-öø-ɏЀ-ӿ]+"
    r"|\\[A-Za-z]+|\\.|[<>=]=|=>|(?<=\s)!=|\*\*|\+/?-|\S)",
    re.DOTALL,
)
_LEAD_IN = re.compile(
    r"(?:so|thus|therefore|hence|approximately|about)\b,?|(?:(?:the|my)\s+)?(?:(?:final|correct)\s+)?"
    r"(?:(?:answer|result|solution|option|choice)s?(?:\s+(?:is|are)\b\s?:?|\s?:)"
    r"|(?:option|choice)\s)",
    re.IGNORECASE,
)
_LEAD_WORDS = frozenset(
    TEXT * in_text + spelled
    for word in [*re.findall("[a-z]{2,}", _LEAD_IN.pattern), "answers", "solutions"]
    for spelled in (word, word.title(), word.upper())
    for in_text in (False, True)
)


class Tokens(NamedTuple):
    tokens: list[str]
    # The indices of the tokens that follow a space.
    spaced: set[int]
    # Whether `literal` would have given other tokens.
    is_ambiguous: bool


def tokenize(text: str, literal: bool = False) -> Tokens:
    """With `literal`, 30,150 is two numbers and the e of 2e-1 is a letter."""
    text, is_ambiguous = rewritten(text, literal)
    pieces = _PIECE.findall(text)
    if len(pieces) > 2 * MAX_TOKENS or TEXT in text:
        raise Unreadable

    tokens: list[str] = []
    spaced = set()
    # For each open brace: whether it only carries a style, and whether text was set outside it.
    groups: list[tuple[bool, bool]] = []
    in_text, previous = False, ""
    for space, piece in pieces:
        token = meaning = _MEANINGS.get(piece, piece)
        if space:
            spaced.add(len(tokens))
        if token is not piece and token in _LAYOUT:
            if token == _BLANK:
                spaced.add(len(tokens))
            token = ""
        elif token == "{":
            is_style = previous in (_STYLE, _PROSE)
            groups.append((is_style, in_text))
            in_text = in_text or previous == _PROSE
            token = "" if is_style else token
        elif token == "}" and groups:
            is_style, in_text = groups.pop()
            token = "" if is_style else token
        elif token == "(" and tokens and tokens[-1].lstrip(TEXT) in _CALLS:
            tokens[-1] = "\\" + tokens[-1].lstrip(TEXT)
        elif token == "." and previous == _SIZE:
            token = ""
        elif token.isalpha():
            token, meaning = TEXT + token if in_text else token, ""
        elif "e" in token and token[-1].isdigit() and not token.rpartition("e")[2].isdigit():
            is_ambiguous = True
            if literal:
                mantissa, _, exponent = token.partition("e")
                tokens += [mantissa, "e", exponent[0]]
                token = exponent[1:]
        if token:
            tokens.append(token)
        previous = meaning
    if tokens and tokens[-1] in (".", ",", ";"):
        tokens.pop()
    if groups or not 0 < len(tokens) <= MAX_TOKENS:
        raise Unreadable
    if tokens[0] in _LEAD_WORDS and (start := _after_lead_in(tokens)):
        tokens, spaced = tokens[start:], {index - start for index in spaced}
    return Tokens(tokens, spaced, is_ambiguous)


def folded(letters: str) -> str:
    """A word in lower case. Letters that may be variables, such as Mg or nRT, keep their case."""
    lower = letters.lower()
    is_word = len(letters) > 2 and not (letters.isascii() and set(lower).isdisjoint("aeiouy"))
    is_regular = letters.istitle() or letters.isupper()
    return lower if is_regular and (is_word or lower in ("no", "up", "am", "pm")) else letters


def joined(tokens: list[str]) -> str:
    """As one text, whatever their style and the case of their words."""
    return " ".join(folded(token.lstrip(TEXT)) for token in tokens)


def _after_lead_in(tokens: list[str]) -> int:
    """How many tokens "The answer is" takes, if something follows it."""
    said = " ".join(tokens[:24]).replace(TEXT, "").replace(" ,", ",")
    end = 0
    while found := _LEAD_IN.match(said, end):
        end = found.end() + said.startswith(" ", found.end())
    count = len(said[:end].replace(",", " ,").split())
    return count if count < len(tokens) else 0
