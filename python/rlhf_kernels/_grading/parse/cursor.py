"""A parser's place in its tokens."""

from __future__ import annotations

from rlhf_kernels._grading.parse.tree import Unreadable

MAX_DEPTH = 20
END = ""
OPENERS = frozenset(["(", "[", "{", r"\{", r"\langle"])
CLOSERS = frozenset([")", "]", "}", r"\}", r"\rangle"])
COMMAS = (",", ";")
JOINTS = {",": ",", ";": ";", r"\or": "or", r"\and": "and"}
RELATIONS = frozenset("=≈≠<≤>≥")
SET_OPERATORS = {r"\cup": "union", r"\cap": "intersection", r"\setminus": "difference"}
# The tokens at which an expression and its unit stop.
STOPS = frozenset(
    [END, ":", "∈", "&", r"\\", r"\end", *CLOSERS, *JOINTS, *RELATIONS, *SET_OPERATORS]
)


class Cursor:
    def __init__(self, tokens: list[str], spaced: set[int]) -> None:
        # Room to look ahead without a check.
        self.tokens = tokens + [END] * 8
        self.spaced = spaced
        self.at = 0
        self.depth = 0

    def take(self, token: str) -> bool:
        if self.tokens[self.at] != token:
            return False
        self.at += 1
        return True

    def expect(self, token: str) -> None:
        if self.tokens[self.at] != token:
            raise Unreadable
        self.at += 1

    def next(self) -> str:
        token = self.tokens[self.at]
        if token == END:
            raise Unreadable
        self.at += 1
        return token

    def descend(self) -> None:
        """The caller takes one from `depth` when it is done."""
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise Unreadable

    def bracket(self) -> tuple[int, bool]:
        """Where the bracket at the cursor closes, and whether it has a comma of its own."""
        depth, has_comma = 0, False
        for index in range(self.at, len(self.tokens)):
            token = self.tokens[index]
            if token in OPENERS:
                depth += 1
            elif token in CLOSERS:
                depth -= 1
                if not depth:
                    return index, has_comma
            elif token in COMMAS and depth == 1:
                has_comma = True
        raise Unreadable
