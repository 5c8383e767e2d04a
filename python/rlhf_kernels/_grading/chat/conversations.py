"""The one rule for what is graded in a conversation: the assistant's last turn, and nothing else.

The commands and every trainer's reward function go through `last_turn`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rlhf_kernels._grading.chat import families
from rlhf_kernels._grading.chat.replies import without_tool_output
from rlhf_kernels._grading.extract.formats import END_THINK, THINK

_OTHERS = ("user", "tool", "ipython")


def _header(roles: Sequence[str], not_after: str) -> str:
    """A rollout that was decoded whole keeps each turn's role, with or without special tokens."""
    # The role comes first in the pattern, which lets the search skip ahead to it.
    names = "|".join(f"{role}(?<!{not_after}{role})" for role in roles)
    return rf"(?:{names})\r?\n"


_LAST_ASSISTANT = re.compile("(?s:.*)" + _header(["assistant"], r"[ \t]"))
# A role may be glued to the end of the turn before it. Without a reply after it, that is too little
# to tell it from /home/user.
_ANY_OTHER = re.compile(_header(_OTHERS, r"[ \t]"))
_NEXT_OTHER = re.compile(_header(_OTHERS, r"[^\n>}]"))


class Turn(NamedTuple):
    text: str
    # Whether the text has its own <think>, even if the prompt ended with one.
    is_whole: bool = False

    def from_the_start(self, think_prefilled: bool) -> str:
        if self.is_whole or not think_prefilled:
            return self.text
        return (
            families.ChatML(THINK + self.text)
            if type(self.text) is families.ChatML
            else THINK + self.text
        )


def last_turn(completion: object) -> Turn:
    """Of a list of messages, or of a text, which may be a conversation that was decoded whole."""
    if isinstance(completion, str):
        return _last_in_transcript(completion)
    if not isinstance(completion, Sequence) or not all(isinstance(m, Mapping) for m in completion):
        raise TypeError(
            f"completions must hold strings or lists of messages, got {type(completion).__name__}"
        )
    replies = [message for message in completion if is_reply(message)]
    return said(replies[-1], _text_parts(replies[-1].get("content"))) if replies else Turn("")


def is_prompt(value: Any) -> bool:
    """Whether it is some text, or a list or an array of some messages."""
    if isinstance(value, str):
        return bool(value)
    is_list = isinstance(value, Sequence | np.ndarray) and len(value) > 0
    return is_list and all(isinstance(message, Mapping) for message in value)


def read_prompt(prompt: Any) -> tuple[str, bool]:
    """Its text, and whether it ends in a mark that opens the thinking, which is left out."""
    if prompt is None or isinstance(prompt, str):
        text, is_assistants = prompt or "", True
    elif is_prompt(prompt):
        text = "\n".join(_text_parts(message.get("content")) for message in prompt)
        is_assistants = is_reply(prompt[-1])
    else:
        raise TypeError(
            f"prompts must hold strings, lists of messages or None, got {type(prompt).__name__}"
        )
    problem = families.before_thinking(text)
    return problem, is_assistants and problem != text


def is_reply(message: Mapping[str, Any]) -> bool:
    """Whether it is the assistant's, as one without a role is."""
    return bool(message.get("role", "assistant") == "assistant")


def said(message: Mapping[str, Any], content: str) -> Turn:
    """Puts back the thinking that a chat template's parser took out of the content."""
    if not (thinking := thinking_of(message)):
        return Turn(content)
    in_content = content.rpartition(END_THINK)[0]
    if in_content and thinking.strip() in in_content:
        return Turn(content)  # some servers keep it in both
    return Turn(f"{THINK}{thinking}{END_THINK}{content}", is_whole=True)


def thinking_of(message: Mapping[str, Any]) -> str:
    thinking = message.get("reasoning_content") or message.get("thinking")
    return thinking if isinstance(thinking, str) else ""


def was_taken_apart(completion: str | Sequence[Mapping[str, Any]]) -> bool:
    """Whether a parser moved a block out of the last turn, which hides the order of its blocks."""
    for message in () if isinstance(completion, str) else reversed(completion):
        if is_reply(message):
            return bool(thinking_of(message) or message.get("tool_calls"))
    return False


def _text_parts(content: object) -> str:
    content = content.tolist() if isinstance(content, np.ndarray) else content  # from Parquet
    if isinstance(content, list) and all(isinstance(part, Mapping | str) for part in content):
        pieces = [part if isinstance(part, str) else part.get("text") or "" for part in content]
    else:
        pieces = [content or ""]  # a bare tool call has none
    for piece in pieces:
        if not isinstance(piece, str):
            raise TypeError(
                "a message's content must be a string or a list of parts, "
                f"got {type(piece).__name__}"
            )
    return "".join(pieces)


def _last_in_transcript(transcript: str) -> Turn:
    text = families.as_chatml(transcript) if families.has_marks(transcript) else transcript
    if not any(role in text for role in _OTHERS):
        return Turn(families.ChatML(text))
    # First, so that a tool's output cannot pose as a turn.
    text = without_tool_output(text)
    header = _LAST_ASSISTANT.match(text)
    start = header.end() if header and _ANY_OTHER.search(text, 0, header.end()) else 0
    following = _NEXT_OTHER.search(text, start)
    return Turn(
        families.ChatML(text[start : following.start() if following else None]), is_whole=start > 0
    )
